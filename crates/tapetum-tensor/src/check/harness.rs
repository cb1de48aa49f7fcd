//! Seeded inputs, and the comparison of each device with the reference interpreter.

use std::cell::{Cell, RefCell};

use tapetum_graph::random;

use super::Tally;
use crate::{Device, Error, Precision, Tensor, Window, set_seed};

/// Some cases under a name.
pub struct Group {
    pub name: &'static str,
    pub run: fn(&Trial),
}

/// Lists functions as groups of their own names.
macro_rules! groups {
    ($($function:ident),* $(,)?) => {
        &[$($crate::check::harness::Group { name: stringify!($function), run: $function }),*]
    };
}

/// Fails the case, with a message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)*).into());
        }
    };
}

pub(super) use {ensure, groups};

pub type Outcome = Result<(), Box<dyn std::error::Error>>;

/// One group's run on some devices.
pub struct Trial<'a> {
    devices: &'a [Device],
    every: usize,
    offered: Cell<usize>,
    tallies: RefCell<Vec<Tally>>,
}

impl<'a> Trial<'a> {
    /// Runs one in `every` of a group's cases, and returns the tally of each device.
    pub fn run(group: &Group, devices: &'a [Device], every: usize) -> Vec<Tally> {
        let tallies = vec![Tally::default(); devices.len()].into();
        let trial = Self { devices, every, offered: Cell::new(0), tallies };
        (group.run)(&trial);
        trial.tallies.into_inner()
    }

    /// Judges each device, in its scope, by what `reference` gives in the interpreter's.
    pub fn case<T>(
        &self,
        case: &str,
        reference: impl FnOnce() -> Result<T, Error>,
        judge: impl Fn(&Device, &T) -> Outcome,
    ) {
        if !self.offered.replace(self.offered.get() + 1).is_multiple_of(self.every) {
            return;
        }
        let expected = Device::reference().scope(reference).expect("every case is valid");
        for (device, tally) in self.devices.iter().zip(&mut *self.tallies.borrow_mut()) {
            tally.cases += 1;
            if let Err(failure) = device.scope(|| judge(device, &expected)) {
                tally.failures.push(format!("{case}: {failure}"));
            }
        }
    }

    /// Checks a function and its gradients. No element may be further from the reference than the tolerance
    /// times the largest of its result, or than the tolerance itself.
    pub fn compare(&self, case: &str, inputs: &[Array], function: impl Fn(&[Tensor]) -> Tensor) {
        let judge = |device: &Device, expected: &Vec<Vec<f32>>| {
            // Whatever a kernel then forgets to write, or reads by mistake, is NaN.
            let poison: Vec<_> = inputs.iter().map(|input| input.clone().map(|_, _| f32::NAN)).collect();
            results(&poison, &function)?;
            // Half a unit of `bf16` is 2⁻⁸, and a result can be rounded along with both operands.
            let tolerance = if device.precision() == Precision::F32 { 2e-5 } else { 1.2e-2 };
            for (index, (actual, expected)) in results(inputs, &function)?.iter().zip(expected).enumerate() {
                ensure!(actual.len() == expected.len(), "result {index} has {} elements", actual.len());
                let bound = tolerance * expected.iter().fold(1f32, |largest, value| largest.max(value.abs()));
                let close = |element: &usize| (actual[*element] - expected[*element]).abs() <= bound;
                let mut wrong = (0..actual.len()).filter(|element| !close(element));
                if let Some(first) = wrong.next() {
                    let (others, all) = (wrong.count(), actual.len());
                    let (actual, expected) = (actual[first], expected[first]);
                    return Err(format!(
                        "result {index}, element {first} is {actual}, not {expected}; {others} more of {all} are wrong"
                    )
                    .into());
                }
            }
            Ok(())
        };
        self.case(case, || results(inputs, &function), judge);
    }
}

/// A seeded source of test cases.
pub struct Dice {
    seed: u64,
    draws: u64,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { seed: random::bits(seed, 0), draws: 0 }
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.draws += 1;
        (random::bits(self.seed, self.draws) % end as u64) as usize
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Values between -1 and 1 that `bf16` holds exactly, so that storing them loses nothing.
    pub fn array(&mut self, shape: &[usize]) -> Array {
        let mut value =
            || f32::from_bits((self.below(1 << 20) as f32 / (1 << 19) as f32 - 1.0).to_bits() & 0xffff_0000);
        Array { values: (0..shape.iter().product()).map(|_| value()).collect(), shape: shape.to_vec() }
    }
}

#[derive(Clone)]
pub struct Array {
    pub values: Vec<f32>,
    pub shape: Vec<usize>,
}

impl Array {
    pub fn tensor(&self) -> Tensor {
        Tensor::new(&self.values, &self.shape)
    }

    pub fn map(mut self, change: impl Fn(usize, f32) -> f32) -> Self {
        self.values.iter_mut().enumerate().for_each(|(index, value)| *value = change(index, *value));
        self
    }
}

/// The same images, which mixed precision then stores in 16 bits, as it does their gradient.
pub fn narrow(images: &Tensor) -> Tensor {
    images.avg_pool2d(Window::new(1))
}

/// A function's result, and the gradient of a seeded mix of its elements for each input.
pub fn results(inputs: &[Array], function: &dyn Fn(&[Tensor]) -> Tensor) -> Result<Vec<Vec<f32>>, Error> {
    set_seed(1);
    let inputs: Vec<_> = inputs.iter().map(|input| input.tensor().requires_gradient()).collect();
    let output = function(&inputs);
    let gradients = (&output * Dice::new(0).array(output.shape()).tensor()).sum().backward();
    let all: Vec<_> =
        [&output].into_iter().chain(inputs.iter().filter_map(|input| gradients.get(input))).collect();
    Tensor::evaluate(all.iter().copied())?;
    all.into_iter().map(Tensor::to_vec).collect()
}

/// The Euclidean norm of the difference over that of `expected`; NaN if either has one.
pub fn relative_error(actual: &[f32], expected: &[f32]) -> f64 {
    let norm = |values: &mut dyn Iterator<Item = f64>| values.map(|value| value * value).sum::<f64>().sqrt();
    let difference = norm(&mut actual.iter().zip(expected).map(|(&a, &b)| f64::from(a) - f64::from(b)));
    if difference == 0.0 { 0.0 } else { difference / norm(&mut expected.iter().map(|&value| value.into())) }
}
