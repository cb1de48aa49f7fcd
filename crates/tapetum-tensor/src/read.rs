//! Brings values to the host. Each read runs what is pending behind its tensor.

use std::fmt;

use tapetum_graph::shape::{dense_strides, row_major_strides};
use tapetum_graph::{DataType, Error};

use crate::Tensor;
use crate::lazy::State;

/// Printing shows this many positions at each end of a long axis.
const EDGE: usize = 3;

impl Tensor {
    /// The elements in row-major order. Integers, bytes and bools convert exactly.
    pub fn to_vec(&self) -> Result<Vec<f32>, Error> {
        if let State::Scalar(value) = *self.node.state() {
            return Ok(vec![value]);
        }
        Self::evaluate([self])?;
        if dense_strides(self.shape()) == row_major_strides(self.shape()) {
            self.node.buffer()?.read()
        } else {
            self.detach().flatten(0).to_vec()
        }
    }

    /// The elements as integers, in row-major order. Floats are truncated.
    pub fn to_integers(&self) -> Result<Vec<i64>, Error> {
        Ok(self.to_vec()?.into_iter().map(|value| value as i64).collect())
    }

    /// The only element.
    #[track_caller]
    pub fn item(&self) -> Result<f32, Error> {
        assert!(self.elements() == 1, "item of {:?}: it takes one element; use `to_vec`", self.shape());
        Ok(self.to_vec()?[0])
    }

    /// The position of the first element, in row-major order, that is not zero.
    pub fn first_nonzero(&self) -> Result<Option<Vec<usize>>, Error> {
        let index = self.to_vec()?.iter().position(|&value| value != 0.0);
        let axes = self.shape().iter().zip(row_major_strides(self.shape()));
        Ok(index.map(|index| axes.map(|(size, stride)| index / stride % size).collect()))
    }

    /// Whether every element is within `absolute + relative * |other|` of `other`. NaN never is.
    #[track_caller]
    pub fn all_close(&self, other: &Self, relative: f32, absolute: f32) -> Result<bool, Error> {
        let (ours, other) = (self.detach(), other.detach());
        let excess = (&ours - &other).abs() - other.abs() * relative;
        Ok(excess.less_equal(absolute).maximum(ours.equal(other)).min().item()? == 1.0)
    }
}

/// Shows the shape and type, and computes nothing.
impl fmt::Debug for Tensor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Tensor({:?}, {:?})", self.shape(), self.data_type())
    }
}

/// Shows the values, with the middle of long axes left out.
impl fmt::Display for Tensor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let decimals =
            formatter.precision().unwrap_or(if self.data_type() == DataType::Float { 4 } else { 0 });
        match self.to_vec() {
            Ok(values) => write_nested(formatter, &values, self.shape(), 1, decimals),
            Err(error) => write!(formatter, "{self:?}: {error}"),
        }
    }
}

fn write_nested(
    out: &mut fmt::Formatter,
    values: &[f32],
    shape: &[usize],
    depth: usize,
    decimals: usize,
) -> fmt::Result {
    let Some((&size, inner)) = shape.split_first() else { return write!(out, "{:.decimals$}", values[0]) };
    let separator = if inner.is_empty() { ", ".into() } else { format!(",\n{:depth$}", "") };
    write!(out, "[")?;
    for (position, part) in values.chunks(values.len() / size).enumerate() {
        let end = if position + 1 < size { &separator } else { "]" };
        if size <= 4 * EDGE || position < EDGE || position >= size - EDGE {
            write_nested(out, part, inner, depth + 1, decimals)?;
            write!(out, "{end}")?;
        } else if position == EDGE {
            write!(out, "...{end}")?;
        }
    }
    Ok(())
}
