//! Functions, reductions and views, at sizes around a vector and a block.

use super::harness::{Dice, Group, Trial, groups, narrow};
use crate::{DataType, RunningStatistics, Tensor};
use tapetum_graph::Unary::{Gelu, GeluSlope};

pub const GROUPS: &[Group] = groups![
    functions_of_one_tensor,
    functions_of_two_broadcast_tensors,
    reductions_over_every_set_of_axes,
    operations_along_each_axis,
    batch_norm_with_its_statistics
];

const SHAPES: [&[usize]; 12] = [
    &[],
    &[1],
    &[15],
    &[33],
    &[513],
    &[40_001],
    &[37, 10],
    &[3, 1030],
    &[2100, 17],
    &[5, 7, 16],
    &[2, 3, 17, 11],
    &[3, 70, 9, 13],
];

type Unary = fn(&Tensor) -> Tensor;
type Binary = fn(&Tensor, &Tensor) -> Tensor;

fn functions_of_one_tensor(trial: &Trial) {
    let functions: [Unary; 21] = [
        |x| -x,
        Tensor::abs,
        |x| (x * 4.0).floor(),
        |x| (x + 1.5).sqrt(),
        |x| (x * 3.0).exp(),
        |x| (x + 1.5).log(),
        Tensor::cos,
        Tensor::sin,
        |x| (x * 3.0).tanh(),
        |x| (x * 9.0).sigmoid(),
        |x| (x * 3.0).erf(),
        Tensor::relu,
        |x| (x * 6.0).gelu(),
        |x| (x * 6.0).unary(GeluSlope),
        |x| x.unary(GeluSlope) - x.unary(Gelu),
        Tensor::silu,
        |x| x.clamp(-0.25, 0.5),
        |x| (x * 512.0).cast(DataType::Integer),
        |x| (x * 512.0).cast(DataType::Byte),
        |x| x.relu().cast(DataType::Bool),
        |x| x.dropout(0.3) + Tensor::randn(x.shape()),
    ];
    let mut dice = Dice::new(1);
    for (number, function) in functions.iter().enumerate() {
        for shape in SHAPES {
            trial.compare(&format!("function {number} of {shape:?}"), &[dice.array(shape)], |inputs| {
                function(&inputs[0])
            });
        }
    }
}

fn functions_of_two_broadcast_tensors(trial: &Trial) {
    let functions: [Binary; 12] = [
        |x, y| x + y,
        |x, y| x - y,
        |x, y| x * y,
        |x, y| x / (y + 2.0),
        |x, y| (x + 2.0).pow(y),
        |x, y| x.maximum(y),
        |x, y| x.minimum(y),
        |x, y| x.less(y),
        |x, y| x.greater_equal(y),
        |x, y| x.floor().equal(y.floor()),
        |x, y| x.less(y).select(x, y * 2.0),
        |x, y| x * y + x,
    ];
    let mut dice = Dice::new(2);
    for (number, function) in functions.iter().enumerate() {
        for shape in SHAPES {
            let mut part = || {
                shape[dice.below(shape.len() + 1) / 2..]
                    .iter()
                    .map(|&size| dice.pick(&[size, size, 1]))
                    .collect()
            };
            let (left, right): (Vec<_>, Vec<_>) = (part(), part());
            let inputs = [dice.array(&left), dice.array(&right)];
            trial.compare(&format!("function {number} of {left:?} and {right:?}"), &inputs, |inputs| {
                function(&inputs[0], &inputs[1])
            });
        }
    }
}

fn reductions_over_every_set_of_axes(trial: &Trial) {
    let reductions: [fn(&Tensor, &[isize]) -> Tensor; 5] =
        [Tensor::sum_axes, Tensor::mean_keep, Tensor::max_axes, Tensor::min_keep, Tensor::variance_axes];
    let mut dice = Dice::new(3);
    for shape in SHAPES {
        for set in 0..1 << shape.len() {
            let axes: Vec<_> = (0..shape.len() as isize).filter(|axis| set >> axis & 1 == 1).collect();
            for (number, reduce) in reductions.iter().enumerate() {
                let case = format!("reduction {number} of {shape:?} over {axes:?}");
                trial.compare(&case, &[dice.array(shape)], |inputs| reduce(&inputs[0], &axes));
            }
        }
    }
}

fn operations_along_each_axis(trial: &Trial) {
    let operations: [fn(&Tensor, isize) -> Tensor; 10] = [
        Tensor::softmax,
        Tensor::log_softmax,
        Tensor::argmax,
        Tensor::flip,
        Tensor::flatten,
        |x, axis| x.transpose(0, axis),
        |x, axis| x.slice(axis, x.size(axis) / 3..),
        |x, axis| Tensor::concatenate([x, &x.pad(axis, 1, 2), &(x * 2.0)], axis),
        |x, axis| x.index_select(axis, &Tensor::from_integers(&[0, x.size(axis) / 2, 0], &[3])),
        |x, axis| x.normalize(&[axis], 0.1),
    ];
    let mut dice = Dice::new(4);
    for shape in SHAPES {
        for axis in 0..shape.len() as isize {
            for (number, operation) in operations.iter().enumerate() {
                let case = format!("operation {number} of {shape:?} along {axis}");
                trial.compare(&case, &[dice.array(shape)], |inputs| operation(&inputs[0], axis));
            }
        }
    }
}

fn batch_norm_with_its_statistics(trial: &Trial) {
    let mut dice = Dice::new(5);
    for shape in [[4, 3, 9, 7], [2, 16, 40, 41], [5, 70, 3, 3], [9, 600, 1, 1]] {
        let inputs = [dice.array(&shape), dice.array(&shape[1..2]), dice.array(&shape[1..2])];
        trial.compare(&format!("{shape:?}"), &inputs, |inputs| {
            let running =
                RunningStatistics { mean: Tensor::zeros(&shape[1..2]), variance: Tensor::ones(&shape[1..2]) };
            let (output, running) =
                narrow(&inputs[0]).batch_norm_train(&inputs[1], &inputs[2], &running, 0.5, 1e-5);
            inputs[0].batch_norm_eval(&inputs[1], &inputs[2], &running, 1e-5) + output
        });
    }
}
