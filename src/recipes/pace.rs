//! How fast a learner goes on this machine, timed on its own batches.

use std::time::Instant;

use super::setup::AnyLearner;
use crate::data::{Batches, TensorBatch};
use crate::nn::Mode;
use crate::train::{Phase, Trainable};
use crate::{Learner, RandomState, Result, Team, Tensor, no_grad};

/// A training step takes about this many times as long as a prediction, in every family.
const TRAINING_COST: f64 = 3.5;

/// The least seconds to time for an estimate, and for a schedule that must keep to a budget.
const GLANCE: f64 = 0.01;
const LOOK: f64 = 1.0;

/// Seconds for each image.
pub(super) struct Pace {
    pub predicting: f64,
    pub training: f64,
}

impl Pace {
    /// Leaves the learner and the random state as they are. Training is timed only if the result `is_binding`.
    pub fn measure(learner: &AnyLearner, phases: &[Phase], is_binding: bool) -> Result<Self> {
        let will_train = phases.iter().any(|phase| phase.epochs > 0);
        let (batches, random) = (learner.data.train(), RandomState::current());
        let predicting = time(batches, 1, if is_binding { LOOK } else { GLANCE }, |batch| {
            let outputs = no_grad(|| learner.model.forward(&batch.images, Mode::Eval));
            drop(batch);
            Ok(Tensor::evaluate([&outputs])?)
        })?;
        let mut training = TRAINING_COST * predicting;
        if is_binding && will_train {
            let mut double = Learner::new(learner.data.clone(), learner.model.clone());
            if phases.iter().any(|phase| phase.trainable == Some(Trainable::Everything)) {
                double.unfreeze();
            }
            // The first step also makes the optimizer's moments, so the second builds the plan that lasts.
            training = time(batches, 2, LOOK, |batch| double.step(batch).map(drop))?;
        }
        random.restore();
        Ok(Self { predicting, training })
    }
}

fn time(
    batches: &dyn Batches,
    warm_ups: usize,
    least_seconds: f64,
    mut step: impl FnMut(TensorBatch) -> Result<()>,
) -> Result<f64> {
    let mut stream = (0..).flat_map(|epoch| batches.shares_from(epoch, 0, Team::current().share()));
    let mut next = || step(stream.next().expect("the epochs do not run out")?.0);
    (0..warm_ups).try_for_each(|_| next())?;
    let (start, mut images) = (Instant::now(), 0);
    while images == 0 || start.elapsed().as_secs_f64() < least_seconds {
        next()?;
        images += batches.batch_size();
    }
    Ok(start.elapsed().as_secs_f64() / images as f64)
}
