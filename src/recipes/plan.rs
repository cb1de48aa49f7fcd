//! What a run decides before its first step. Checkpoints store it, so a resumed run never decides again.

use serde::{Deserialize, Serialize};

use super::{LearningRate, Recipe};
use crate::models::Architecture;
use crate::nn::Module;
use crate::train::{Phase, Schedule};
use crate::{Learner, Result};

/// The default epochs.
const FINE_TUNING: usize = 3;
const FROM_SCRATCH: usize = 20;

/// The fewest steps that the default epochs make.
const FEWEST_STEPS: usize = 60;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    pub is_from_scratch: bool,
    /// Not counting a frozen one.
    pub epochs: usize,
    pub rate: f64,
}

impl Plan {
    pub fn new(
        recipe: &Recipe,
        architecture: Architecture,
        learner: &mut Learner<Box<dyn Module>>,
    ) -> Result<Self> {
        let is_from_scratch = recipe.is_from_scratch();
        let (usual_epochs, rate) = if is_from_scratch {
            (FROM_SCRATCH, architecture.scratch_rate())
        } else {
            (FINE_TUNING, architecture.fine_tuning_rate())
        };
        let batches = learner.data.train().batch_count();
        let epochs = recipe.epochs.unwrap_or(usual_epochs.max(FEWEST_STEPS.div_ceil(batches)));
        let usual = Self { is_from_scratch, epochs, rate };
        let rate = match recipe.rate {
            LearningRate::Usual => rate,
            LearningRate::Auto => {
                learner.check_memory(&usual.phases())?;
                learner.lr_find()?.valley()
            }
            LearningRate::Fixed(rate) => rate,
        };
        Ok(Self { rate, ..usual })
    }

    pub fn phases(&self) -> Vec<Phase> {
        if self.is_from_scratch {
            vec![Phase::new(self.epochs, self.rate, Schedule::ONE_CYCLE)]
        } else {
            Phase::fine_tune(self.epochs, self.rate).into()
        }
    }
}
