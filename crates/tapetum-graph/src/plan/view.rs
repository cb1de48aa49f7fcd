//! Strided windows onto slots.

use smallvec::smallvec;

use crate::shape::{broadcast_strides, dense_strides};
use crate::{Operation, Shape};

/// A value laid over a slot. Offset and strides count elements.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct View {
    pub slot: usize,
    pub offset: usize,
    pub shape: Shape,
    pub strides: Shape,
}

impl View {
    /// Whether every axis that has more than one position has the stride in `strides`.
    pub fn has_strides(&self, strides: &[usize]) -> bool {
        (0..self.shape.len()).all(|axis| self.shape[axis] == 1 || self.strides[axis] == strides[axis])
    }

    /// Whether the elements follow each other in memory order.
    pub fn is_dense(&self) -> bool {
        self.has_strides(&dense_strides(&self.shape))
    }

    pub(super) fn expand(&self, shape: &[usize]) -> Self {
        let strides = broadcast_strides(&self.shape, &self.strides, shape.len());
        Self { shape: shape.into(), strides, ..*self }
    }

    pub(super) fn slice(&self, axis: usize, start: usize, length: usize) -> Self {
        let mut view = self.clone();
        view.offset += start * self.strides[axis];
        view.shape[axis] = length;
        view
    }

    /// Applies a view operation. Only a reshape can fail: it then needs a row-major copy.
    pub(super) fn apply(&self, operation: &Operation) -> Option<Self> {
        match operation {
            Operation::Reshape(shape) => self.reshape(shape),
            Operation::Expand(shape) => Some(self.expand(shape)),
            Operation::Slice { axis, start, length } => Some(self.slice(*axis, *start, *length)),
            Operation::Permute(axes) => {
                let permuted = |values: &Shape| axes.iter().map(|&axis| values[axis]).collect();
                Some(Self { shape: permuted(&self.shape), strides: permuted(&self.strides), ..*self })
            }
            _ => unreachable!("{operation:?} is not a view"),
        }
    }

    /// Deals the old axes out to the new ones from the fastest, joining those that are contiguous.
    fn reshape(&self, shape: &[usize]) -> Option<Self> {
        let mut old = self.shape.iter().zip(&self.strides).filter(|(size, _)| **size > 1).rev();
        let mut strides: Shape = smallvec![0; shape.len()];
        let (mut left, mut stride) = (1usize, 1);
        for (axis, &size) in shape.iter().enumerate().rev() {
            while !left.is_multiple_of(size) {
                let (&next_size, &next_stride) = old.next()?;
                if left == 1 {
                    stride = next_stride;
                } else if next_stride != left * stride {
                    return None;
                }
                left *= next_size;
            }
            strides[axis] = stride;
            (left, stride) = (left / size, stride * size);
        }
        Some(Self { shape: shape.into(), strides, ..*self })
    }
}
