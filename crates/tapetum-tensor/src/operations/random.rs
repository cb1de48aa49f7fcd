//! Random tensors. Each takes its key when it is recorded, so evaluation order changes nothing.

use std::cell::Cell;
use std::f32::consts::TAU;

use tapetum_graph::{Operation, random};

use crate::Tensor;

thread_local! {
    static STATE: Cell<RandomState> = const { Cell::new(RandomState { seed: 0, draws: 0 }) };
}

/// All that decides the random tensors that a thread makes next. Each thread starts at seed 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RandomState {
    /// What [`set_seed`] was given.
    pub seed: u64,
    /// The number of random tensors made since.
    pub draws: u64,
}

impl RandomState {
    /// This thread's state.
    pub fn current() -> Self {
        STATE.get()
    }

    /// Makes this the thread's state.
    pub fn restore(self) {
        STATE.set(self);
    }
}

/// Seeds the random tensors that this thread makes: initial weights and dropout masks.
pub fn set_seed(seed: u64) {
    RandomState { seed, draws: 0 }.restore();
}

impl Tensor {
    /// Uniform random numbers from 0 up to, but without, 1.
    #[track_caller]
    pub fn rand(shape: &[usize]) -> Self {
        let RandomState { seed, draws } = STATE.get();
        STATE.set(RandomState { seed, draws: draws + 1 });
        let key = random::bits(random::bits(seed, 0), draws).to_le_bytes();
        Self::apply(Operation::Uniform(shape.into()), &[&Self::from_bytes(&key, &[8])])
    }

    /// Normal random numbers with mean 0 and deviation 1.
    #[track_caller]
    pub fn randn(shape: &[usize]) -> Self {
        // The Box–Muller transform.
        ((1.0 - Self::rand(shape)).log() * -2.0).sqrt() * (Self::rand(shape) * TAU).cos()
    }

    /// Zeroes each element with `probability`, and scales the rest so that the mean stays.
    #[track_caller]
    pub fn dropout(&self, probability: f32) -> Self {
        assert!(
            (0.0..=1.0).contains(&probability),
            "dropout takes a probability from 0 to 1, not {probability}"
        );
        if probability == 0.0 {
            return self.clone();
        }
        self * Self::rand(self.shape()).less(probability).select(0.0, 1.0 / (1.0 - probability))
    }
}
