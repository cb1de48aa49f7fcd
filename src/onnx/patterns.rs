//! Finds the layers that our graph spells as plain maths, and that ONNX has an operator for.
//!
//! Missing one costs speed and nothing else, since every operation is also exported on its own.

use super::source::Source;
use crate::Tensor;
use crate::graph::Binary::{Add, Divide, LessEqual, Multiply, Subtract};
use crate::graph::{Binary, Operation, Reduction, Unary, Window, shape};

/// Several nodes as one function of a single input.
pub(super) enum Layer<'a> {
    /// With the bias and the norm that follow it folded in.
    Convolution {
        window: Window,
        groups: usize,
        weight: Tensor,
        bias: Tensor,
    },
    /// A layer norm. `scale` and `shift` have the lengths of `axes`.
    Norm {
        axes: &'a [usize],
        epsilon: f32,
        scale: Tensor,
        shift: Tensor,
    },
    Mean {
        axes: &'a [usize],
    },
    Softmax {
        axis: usize,
    },
    /// `slope * input + offset`, clamped to the range from 0 to 1.
    HardSigmoid {
        slope: f32,
        offset: f32,
    },
    Clip {
        low: f32,
        high: f32,
    },
}

/// A layer, after the position of its input.
type Found<'a> = Option<(usize, Layer<'a>)>;

/// Arithmetic with constants, the last step first.
struct Affine<'a>(Vec<(Binary, &'a Tensor)>);

impl Affine<'_> {
    /// The one scale and shift that the steps amount to, if they vary along no more axes than `shape` has.
    fn fold(&self, shape: &[usize]) -> Option<(Tensor, Tensor)> {
        self.0.iter().try_rfold(
            (Tensor::ones(shape), Tensor::zeros(shape)),
            |(scale, shift), &(function, by)| {
                shape::broadcast(by.shape(), shape).filter(|both| both[..] == *shape)?;
                Some(match function {
                    Add => (scale, shift + by),
                    Subtract => (scale, shift - by),
                    Multiply => (scale * by, shift * by),
                    _ => (scale / by, shift / by),
                })
            },
        )
    }
}

impl Source {
    /// The layer that ends at `position`.
    pub fn layer(&self, position: usize) -> Found<'_> {
        let patterns =
            [Self::convolution, Self::layer_norm, Self::mean, Self::softmax, Self::hard_sigmoid, Self::clip];
        patterns.iter().find_map(|pattern| pattern(self, position))
    }

    /// The arithmetic with constants that ends at `position`, and the node that it starts from. It stops at a value
    /// that others read too, which would otherwise be computed twice.
    fn affine(&self, mut position: usize) -> (usize, Affine<'_>) {
        let mut steps = Vec::new();
        while let Operation::Binary(function @ (Add | Subtract | Multiply | Divide)) =
            self.nodes[position].operation
        {
            let [left, right] = [0, 1].map(|side| self.nodes[position].inputs[side]);
            let (input, constant) = match (self.constant(left), self.constant(right)) {
                (None, Some(constant)) => (left, constant),
                (Some(constant), None) if matches!(function, Add | Multiply) => (right, constant),
                _ => break,
            };
            if self.readers[input] > 1 {
                break;
            }
            steps.push((function, constant));
            position = input;
        }
        (position, Affine(steps))
    }

    fn convolution(&self, position: usize) -> Found<'_> {
        let (start, affine) = self.affine(position);
        let node = &self.nodes[start];
        let Operation::Convolution { window, groups } = node.operation else { return None };
        let weight = self.constant(node.inputs[1])?;
        let (scale, shift) = affine.fold(&[1, weight.size(0), 1, 1])?;
        let (weight, bias) = (weight * scale.transpose(0, 1), shift.flatten(0));
        Some((node.inputs[0], Layer::Convolution { window, groups, weight, bias }))
    }

    /// `Tensor::normalize`, with the weights that follow it.
    fn layer_norm(&self, position: usize) -> Found<'_> {
        let (start, affine) = self.affine(position);
        let [scaled, shift] = self.binary(start, Add)?;
        let [input, scale] = self.binary(scaled, Multiply)?;
        let (inverse, weight) = self.with_number(scale, Multiply)?;
        let [one, deviation] = self.binary(inverse, Divide)?;
        let (variance, epsilon) = self.with_number(self.unary(deviation, Unary::Sqrt)?, Add)?;
        let (_, axes) = self.reduction(variance, Reduction::Variance).filter(|found| found.0 == input)?;
        let [zero, scaled_mean] = self.binary(shift, Subtract)?;
        let [mean, _] = self.binary(scaled_mean, Multiply).filter(|found| found[1] == scale)?;
        self.mean_of(mean).filter(|&found| found == (input, axes))?;
        ([self.number(zero)?, self.number(one)?, weight] == [0.0, 1.0, 1.0]).then_some(())?;

        let lengths: Vec<usize> = axes.iter().map(|&axis| self.shape(input)[axis]).collect();
        let mut shape = vec![1; self.shape(input).len()];
        axes.iter().zip(&lengths).for_each(|(&axis, &length)| shape[axis] = length);
        let (scale, shift) = affine.fold(&shape)?;
        Some((
            input,
            Layer::Norm { axes, epsilon, scale: scale.reshape(&lengths), shift: shift.reshape(&lengths) },
        ))
    }

    fn mean_of(&self, position: usize) -> Option<(usize, &[usize])> {
        let (sum, count) = self.with_number(position, Divide)?;
        let (input, axes) = self.reduction(sum, Reduction::Sum)?;
        (self.count(input, axes)? as f32 == count).then_some((input, axes))
    }

    fn mean(&self, position: usize) -> Found<'_> {
        self.mean_of(position).map(|(input, axes)| (input, Layer::Mean { axes }))
    }

    fn softmax(&self, position: usize) -> Found<'_> {
        let [powers, sum] = self.binary(position, Divide)?;
        let [input, largest] = self.binary(self.unary(powers, Unary::Exp)?, Subtract)?;
        let (_, &[axis]) = self.reduction(sum, Reduction::Sum).filter(|found| found.0 == powers)? else {
            return None;
        };
        (self.reduction(largest, Reduction::Max)? == (input, &[axis]))
            .then_some((input, Layer::Softmax { axis }))
    }

    fn hard_sigmoid(&self, position: usize) -> Found<'_> {
        let (positive, _) = self.with_number(position, Binary::Minimum).filter(|found| found.1 == 1.0)?;
        let (product, offset) = self.with_number(self.unary(positive, Unary::Relu)?, Add)?;
        let (input, slope) = self.with_number(product, Multiply)?;
        Some((input, Layer::HardSigmoid { slope, offset }))
    }

    /// `Tensor::clamp`.
    fn clip(&self, position: usize) -> Found<'_> {
        let [is_low, low, upper] = self.inputs(position, Operation::Select)?;
        let [is_high, high, input] = self.inputs(upper, Operation::Select)?;
        let [low, high] = [self.number(low)?, self.number(high)?];
        let [limit, _] = self.binary(is_high, LessEqual).filter(|found| found[1] == input)?;
        let compares_bounds =
            self.with_number(is_low, LessEqual)? == (input, low) && self.number(limit)? == high;
        (compares_bounds && low <= high).then_some((input, Layer::Clip { low, high }))
    }
}
