//! A fit as data: its phases, and a place in them.

use serde::{Deserialize, Serialize};

use super::{Rates, Schedule};
use crate::nn::{Freeze, Module};

/// The rate that [`Learner::fine_tune`](super::Learner::fine_tune) starts from by default: fastai's `base_lr`.
pub const FINE_TUNE_RATE: f64 = 2e-3;

/// Which weights a phase trains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trainable {
    /// The last group, with the others frozen in this way.
    Head(#[serde(with = "StoredFreeze")] Freeze),
    /// All of them.
    Everything,
}

#[derive(Serialize)]
#[serde(remote = "Freeze", rename_all = "snake_case")]
enum StoredFreeze {
    NormsAdapt,
    Fixed,
}

/// Some epochs under one schedule.
#[derive(Clone, Debug, Serialize)]
pub struct Phase {
    /// How many.
    pub epochs: usize,
    /// The peak rate of each group.
    pub rates: Rates,
    /// The course of the rates.
    pub schedule: Schedule,
    /// What to freeze or unfreeze first, which also clears the optimizer's moments. `None` changes nothing.
    pub trainable: Option<Trainable>,
}

impl Phase {
    /// A phase that leaves frozen what is frozen.
    pub fn new(epochs: usize, rates: impl Into<Rates>, schedule: Schedule) -> Self {
        Self { epochs, rates: rates.into(), schedule, trainable: None }
    }

    /// The same phase, training these weights.
    pub fn training(self, trainable: Trainable) -> Self {
        Self { trainable: Some(trainable), ..self }
    }

    /// fastai's `fine_tune`: one epoch that warms the head up to `rate`, then `epochs` of everything, at rates
    /// that peak at half of that in the head and a hundred times lower in the first group.
    pub fn fine_tune(epochs: usize, rate: f64) -> [Self; 2] {
        let warm_up = Schedule::OneCycle { rise: 0.99, start_divisor: 25.0 };
        let cycle = Schedule::OneCycle { rise: 0.3, start_divisor: 5.0 };
        [
            Self::new(1, ..rate, warm_up).training(Trainable::Head(Freeze::NormsAdapt)),
            Self::new(epochs, rate / 200.0..rate / 2.0, cycle).training(Trainable::Everything),
        ]
    }

    /// Leaves frozen in `model` what is frozen in the last of `phases`.
    pub(super) fn freeze_as_after(phases: &[Self], model: &mut dyn Module) {
        match phases.iter().rev().find_map(|phase| phase.trainable) {
            Some(Trainable::Head(kind)) => model.freeze(kind),
            Some(Trainable::Everything) => model.unfreeze(),
            None => {}
        }
    }
}

/// The next batch that a fit will train on. All three count from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The phase of the fit.
    pub phase: usize,
    /// The epoch of that phase.
    pub epoch: usize,
    /// The batch of that epoch, or the number of batches once only validation is left.
    pub batch: usize,
}
