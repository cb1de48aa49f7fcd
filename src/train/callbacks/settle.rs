//! Norm statistics for short fits.

use crate::nn::{Mode, measure_norms};
use crate::train::{Callback, Training};
use crate::{RandomState, Result, Tensor};

/// After this many steps at the usual momentum, a norm keeps 0.2% of the statistics that it began with.
const SETTLED_STEPS: usize = 60;

/// Enough batches for a mean and a variance.
const MOST_BATCHES: usize = 8;

/// Until a learner has taken 60 steps, measures its batch norms' statistics afresh at the end of each epoch.
///
/// Their moving averages would still be close to where they began, and a model that has learned well would
/// predict at chance. [`Learner::pretrained`](crate::Learner::pretrained) and recipes include it.
#[derive(Clone, Copy, Debug)]
pub struct SettleNorms;

impl Callback for SettleNorms {
    fn before_validation(&mut self, training: &mut Training) -> Result<()> {
        let statistics = training.model.statistics();
        if training.recorder.steps.len() >= SETTLED_STEPS
            || statistics.iter().all(|(_, slot)| slot.is_frozen())
        {
            return Ok(());
        }
        let random = RandomState::current();
        let batches = training.data.train().epoch(training.recorder.epochs.len());
        for (earlier, batch) in batches.take(MOST_BATCHES).enumerate() {
            let images = batch?.images;
            measure_norms(earlier, || drop(training.model.forward(&images, Mode::Train)));
            Tensor::evaluate(&Vec::from_iter(statistics.iter().map(|(_, slot)| slot.get())))?;
        }
        random.restore();
        Ok(())
    }
}
