//! Random programs, which put fusion, views and the memory plan in situations nobody thought of.

use super::harness::{Dice, Group, Trial, groups};
use crate::{Tensor, Window};

pub const GROUPS: &[Group] = groups![random_programs_with_early_reads];

const SHAPE: [usize; 4] = [2, 5, 6, 6];

/// A smooth, bounded step, so that rounding stays small. Its result broadcasts to `SHAPE`.
fn step(dice: &mut Dice, values: &[Tensor], weights: &Tensor) -> Tensor {
    let recent = &values[values.len().saturating_sub(5)..];
    let (x, y, axis) = (dice.pick(recent), dice.pick(values), dice.below(4) as isize);
    let whole = || x.expand(&SHAPE);
    match dice.below(13) {
        0 => (x + y) * 0.5,
        1 => x * y,
        2 => (&x * &y + &x) * 0.5,
        3 => x.tanh(),
        4 => x.mean_keep(&[axis]),
        5 => x.mean_keep(&[0, 2, 3]),
        6 => x.variance_keep(&[0, 2, 3]),
        7 => x.transpose(2, 3),
        8 => x.slice(axis, x.size(axis) - 1..),
        9 => whole().reshape(&[10, 36]).transpose(0, 1).reshape(&SHAPE),
        10 => Tensor::concatenate([&whole().slice(axis, 1..), &y.expand(&SHAPE).slice(axis, ..1)], axis),
        11 => Tensor::full(x.shape(), 0.25) - x * 0.5,
        _ => whole().conv2d(weights, Window::new(3).padding(1), 1) * 0.1,
    }
}

fn random_programs_with_early_reads(trial: &Trial) {
    for seed in 0..200 {
        let mut dice = Dice::new(seed);
        let inputs = [&SHAPE[..], &SHAPE, &[1, 5, 1, 1], &[5, 5, 3, 3]].map(|shape| dice.array(shape));
        trial.compare(&format!("program {seed}"), &inputs, |inputs| {
            let (mut dice, mut values) = (Dice::new(seed), inputs[..3].to_vec());
            for _ in 0..3 + dice.below(25) {
                values.push(step(&mut dice, &values, &inputs[3]));
                match dice.below(12) {
                    // After an error the work stays pending, and the last read reports it.
                    0 => drop(Tensor::evaluate([&dice.pick(&values)])),
                    1..6 => drop(values.remove(dice.below(values.len()))),
                    _ => {}
                }
            }
            values.iter().fold(Tensor::zeros(&SHAPE), |sum, value| sum + value / values.len() as f32)
        });
    }
}
