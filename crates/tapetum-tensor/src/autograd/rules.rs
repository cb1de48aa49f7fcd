//! The derivative of each operation, written once for every device.

use std::f32::consts::{FRAC_2_SQRT_PI, TAU};

use smallvec::{SmallVec, smallvec};
use tapetum_graph::{Binary, Operation, Reduction, Shape, Unary, Window};

use super::Edge;
use crate::Tensor;

type Edges = SmallVec<[Option<Edge>; 2]>;

/// An edge to `$input`, if it is tracked, that keeps only the tensors in brackets alive.
macro_rules! edge {
    ($input:expr, [$($saved:ident),*], |$gradient:ident| $rule:expr) => {
        $input.is_tracked().then(|| {
            let (target, shape) = ($input, Shape::from_slice($input.shape()));
            $(let $saved = $saved.detach();)*
            Edge::new(target, move |$gradient| $rule.sum_to(&shape))
        }).flatten()
    };
}

/// The edges from `output` to its inputs. Each rule's result is summed over broadcast axes.
pub(super) fn edges(operation: &Operation, inputs: &[&Tensor], output: &Tensor) -> Edges {
    let (input, other) = (inputs[0], inputs[inputs.len() - 1]);
    let shape = Shape::from_slice(input.shape());
    match operation.clone() {
        Operation::Cast(_) => smallvec![edge!(input, [], |gradient| gradient.full_precision())],
        Operation::Expand(_) => smallvec![edge!(input, [], |gradient| gradient)],
        Operation::Unary(function) => smallvec![unary(function, input, output)],
        Operation::Binary(function) => binary(function, input, other, output).into(),
        Operation::Select => smallvec![
            edge!(inputs[1], [input], |gradient| input.select(gradient, 0.0)),
            edge!(inputs[2], [input], |gradient| input.select(0.0, gradient)),
        ],
        Operation::Reduce { reduction, .. } => smallvec![reduce(reduction, input, output)],
        Operation::Reshape(_) => smallvec![edge!(input, [], |gradient| gradient.reshape(&shape))],
        Operation::Permute(axes) => {
            let mut inverse: Shape = (0..axes.len()).collect();
            inverse.sort_by_key(|&axis| axes[axis]);
            smallvec![edge!(input, [], |gradient| Tensor::apply(Operation::Permute(inverse), &[gradient]))]
        }
        Operation::Slice { axis, start, length } => {
            let after = shape[axis] - start - length;
            smallvec![edge!(input, [], |gradient| gradient.pad(axis as isize, start, after))]
        }
        Operation::Concatenate { axis } => {
            let mut end = 0;
            let part = |input: &&Tensor| {
                let range = end..end + input.shape()[axis];
                end = range.end;
                edge!(input, [], |gradient| gradient.slice(axis as isize, range))
            };
            inputs.iter().map(part).collect()
        }
        Operation::Gather { axis } => {
            let scatter = Operation::ScatterAdd { axis, size: shape[axis] };
            smallvec![edge!(input, [other], |gradient| Tensor::apply(scatter, &[gradient, &other]))]
        }
        Operation::ScatterAdd { axis, .. } => {
            smallvec![edge!(input, [other], |gradient| gradient.index_select(axis as isize, &other))]
        }
        Operation::MatrixProduct => {
            let is_shared = other.rank() < input.rank();
            smallvec![
                edge!(other, [input], |gradient| if is_shared {
                    shared_matrix_gradient(&input, gradient)
                } else {
                    input.transpose(-1, -2).matmul(gradient)
                }),
                edge!(input, [other], |gradient| gradient.matmul(&other.transpose(-1, -2))),
            ]
        }
        // The weights go first, so that the image's gradient can fuse with what reads it.
        Operation::Convolution { window, groups } => {
            let weights = Operation::ConvolutionWeightGradient { window, groups };
            let image = Operation::TransposedConvolution { window, groups, size: [shape[2], shape[3]] };
            smallvec![
                edge!(other, [input], |gradient| Tensor::apply(weights, &[&input, gradient])),
                edge!(input, [other], |gradient| Tensor::apply(image, &[gradient, &other])),
            ]
        }
        Operation::TransposedConvolution { window, groups, .. } => {
            let weights = Operation::ConvolutionWeightGradient { window, groups };
            smallvec![
                edge!(other, [input], |gradient| Tensor::apply(weights, &[gradient, &input])),
                edge!(input, [other], |gradient| gradient.conv2d(&other, window, groups)),
            ]
        }
        Operation::MaxPool(window) => {
            let spread = Operation::MaxPoolGradient(window);
            smallvec![edge!(input, [input], |gradient| Tensor::apply(spread, &[&input, gradient]))]
        }
        Operation::Attention { heads } => {
            let saved = [0, 1, 2].map(|index| inputs[index].detach());
            smallvec![Some(Edge::joint(inputs, move |gradient| attention(saved, heads, gradient)
                .into_iter()
                .collect()))]
        }
        // These have no float input, or appear only inside a backward pass, which is not tracked.
        Operation::Input(_)
        | Operation::Scalar
        | Operation::Uniform(_)
        | Operation::ConvolutionWeightGradient { .. }
        | Operation::MaxPoolGradient(_)
        | Operation::AttentionGradient { .. } => Edges::new(),
    }
}

/// The gradient of the one right side of a batch of products. It is that of a 1×1 convolution's weights, whose
/// kernel reads both sides as they lie.
fn shared_matrix_gradient(left: &Tensor, gradient: &Tensor) -> Tensor {
    let [image, gradient] = [left, gradient]
        .map(|rows| rows.reshape(&[1, 1, Tensor::INFER, rows.size(-1)]).permute(&[0, 3, 1, 2]));
    let operation = Operation::ConvolutionWeightGradient { window: Window::new(1), groups: 1 };
    Tensor::apply(operation, &[&image, &gradient]).reshape(&[gradient.size(1), image.size(1)]).transpose(0, 1)
}

fn attention(inputs: [Tensor; 3], heads: usize, gradient: &Tensor) -> [Tensor; 3] {
    let [queries, keys, values] = &inputs;
    let all = Tensor::apply(Operation::AttentionGradient { heads }, &[queries, keys, values, gradient]);
    let mut end = 0;
    inputs.map(|input| {
        let start = end;
        end += input.size(0) * input.size(1);
        all.slice(0, start..end).reshape(input.shape())
    })
}

fn unary(function: Unary, input: &Tensor, output: &Tensor) -> Option<Edge> {
    match function {
        Unary::Negate => edge!(input, [], |gradient| -gradient),
        Unary::Abs => edge!(input, [input], |gradient| gradient * (input.greater(0.0) - input.less(0.0))),
        Unary::Floor => edge!(input, [], |gradient| Tensor::zeros(gradient.shape())),
        Unary::Sqrt => edge!(input, [output], |gradient| gradient * 0.5 / output),
        Unary::Exp => edge!(input, [output], |gradient| gradient * output),
        Unary::Log => edge!(input, [input], |gradient| gradient / input),
        Unary::Cos => edge!(input, [input], |gradient| -gradient * input.sin()),
        Unary::Sin => edge!(input, [input], |gradient| gradient * input.cos()),
        Unary::Tanh => edge!(input, [output], |gradient| gradient * (1.0 - output.square())),
        Unary::Sigmoid => edge!(input, [output], |gradient| gradient * &output * (1.0 - output)),
        Unary::Erf => edge!(input, [input], |gradient| gradient * (-input.square()).exp() * FRAC_2_SQRT_PI),
        Unary::Relu => edge!(input, [output], |gradient| gradient.binary(Binary::ReluGradient, output)),
        Unary::Gelu => edge!(input, [input], |gradient| gradient * input.unary(Unary::GeluSlope)),
        Unary::GeluSlope => edge!(input, [input], |gradient| {
            gradient * (2.0 - input.square()) * (input.square() * -0.5).exp() / TAU.sqrt()
        }),
    }
}

fn binary(function: Binary, left: &Tensor, right: &Tensor, output: &Tensor) -> [Option<Edge>; 2] {
    match function {
        Binary::Add => [edge!(left, [], |gradient| gradient), edge!(right, [], |gradient| gradient)],
        Binary::Subtract => [edge!(left, [], |gradient| gradient), edge!(right, [], |gradient| -gradient)],
        Binary::Multiply => [
            edge!(left, [right], |gradient| gradient * right),
            edge!(right, [left], |gradient| gradient * left),
        ],
        Binary::Divide => [
            edge!(left, [right], |gradient| gradient / right),
            edge!(right, [right, output], |gradient| -gradient * output / right),
        ],
        // The selections give the limits, 0, where the formulas would give 0 × ∞.
        Binary::Power => [
            edge!(left, [left, right], |gradient| {
                right.equal(0.0).select(0.0, gradient * &right * left.pow(&right - 1.0))
            }),
            edge!(right, [left, output], |gradient| left
                .equal(0.0)
                .select(0.0, gradient * output * left.log())),
        ],
        // Ties share the gradient evenly.
        Binary::Maximum | Binary::Minimum => [(left, right), (right, left)].map(|(side, rival)| {
            edge!(side, [side, rival], |gradient| {
                let wins = if function == Binary::Maximum { side.greater(&rival) } else { side.less(&rival) };
                gradient * (side.equal(rival) * 0.5 + wins)
            })
        }),
        Binary::ReluGradient => [edge!(left, [right], |gradient| gradient.binary(function, right)), None],
        Binary::Less | Binary::LessEqual | Binary::Equal => [None, None],
    }
}

fn reduce(reduction: Reduction, input: &Tensor, output: &Tensor) -> Option<Edge> {
    let (shape, count) = (Shape::from_slice(input.shape()), (input.elements() / output.elements()) as f32);
    match reduction {
        Reduction::Sum => edge!(input, [], |gradient| gradient.expand(&shape)),
        // Ties share the gradient evenly.
        Reduction::Max => edge!(input, [input, output], |gradient| {
            let winners = input.equal(&output).sum_to(output.shape());
            gradient / winners * input.equal(output)
        }),
        Reduction::Variance => edge!(input, [input], |gradient| {
            let mean = input.sum_to(gradient.shape()) / count;
            gradient * (2.0 / count) * (input - mean)
        }),
    }
}
