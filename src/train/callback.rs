//! The events of a fit.

use serde::{Deserialize, Serialize};

use super::{Checkpoint, Memory, Phase, Position, Recorder, Validation};
use crate::data::{TensorBatch, TrainingData};
use crate::nn::Module;
use crate::optim::Optimizer;
use crate::{Gradients, Result, Tensor};

/// Whether a fit goes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flow {
    /// It does.
    #[default]
    Continue,
    /// It ends well, after validating and recording the present epoch.
    Stop,
}

/// What a callback can see and change.
#[non_exhaustive]
pub struct Training<'a> {
    /// The model.
    pub model: &'a mut dyn Module,
    /// The optimizer. Before a step, its rates are the schedule's for that step.
    pub optimizer: &'a mut dyn Optimizer,
    /// The sets.
    pub data: &'a TrainingData,
    /// All steps and epochs so far, those of earlier fits included.
    pub recorder: &'a Recorder,
    /// The phases of this fit.
    pub phases: &'a [Phase],
    /// The batch in hand or, after it, the next one.
    pub position: Position,
    pub(super) is_quiet: bool,
}

impl Training<'_> {
    /// Prints a line beside the epochs' rows, unless the learner is quiet.
    pub fn note(&self, line: impl std::fmt::Display) {
        if !self.is_quiet {
            #[cfg(feature = "progress")]
            crate::progress::note(&line);
            drop(line);
        }
    }

    /// The number, from 1 over the learner's life, of the epoch in hand or, after it, of the next one; and the
    /// number that this fit will end on. The epochs that have ended are `recorder.epochs.len()`.
    pub fn epoch_of_total(&self) -> (usize, usize) {
        let epochs = self.phases[self.position.phase..].iter().map(|phase| phase.epochs);
        let done = self.recorder.epochs.len();
        (done + 1, epochs.fold(done, usize::saturating_add) - self.position.epoch)
    }
}

/// Watches or changes a fit. Callbacks run in the order that they were added, and an error ends the fit.
///
/// ```
/// use tapetum::train::{Callback, Flow, Training, Validation};
///
/// struct GoodEnough;
///
/// impl Callback for GoodEnough {
///     fn after_epoch(&mut self, _: &mut Training, validation: Option<&Validation>) -> tapetum::Result<Flow> {
///         Ok(if validation.is_some_and(|validation| validation.loss < 0.1) { Flow::Stop } else { Flow::Continue })
///     }
/// }
/// ```
#[allow(unused_variables)]
pub trait Callback {
    /// Once for each fit, however many phases it has.
    fn before_fit(&mut self, training: &mut Training) -> Result<()> {
        Ok(())
    }

    /// Before an epoch's first batch, and again when a fit resumes inside that epoch.
    fn before_epoch(&mut self, training: &mut Training) -> Result<()> {
        Ok(())
    }

    /// Before the forward pass of a training batch, which it may change.
    fn before_batch(&mut self, training: &mut Training, batch: &mut TensorBatch) -> Result<()> {
        Ok(())
    }

    /// Before the optimizer's step. The gradients are still pending: changing them costs little, and reading
    /// them splits the step's plan in two.
    fn before_step(&mut self, training: &mut Training, gradients: &mut Gradients) -> Result<()> {
        Ok(())
    }

    /// Once for each batch and in their order, with the model's outputs for it. Its loss is the recorder's last.
    /// If results are [read late](super::Learner::read_late), the next batch may have been trained on by then.
    fn after_step(&mut self, training: &mut Training, outputs: &Tensor) -> Result<()> {
        Ok(())
    }

    /// After a training batch, whose loss is the recorder's last unless results are read late.
    fn after_batch(&mut self, training: &mut Training) -> Result<Flow> {
        Ok(Flow::Continue)
    }

    /// After an epoch's last training batch, even if there is no validation set.
    fn before_validation(&mut self, training: &mut Training) -> Result<()> {
        Ok(())
    }

    /// After each validation batch, with the number of items validated so far.
    fn after_validation_batch(&mut self, training: &mut Training, items: usize) -> Result<()> {
        Ok(())
    }

    /// After an epoch, whose row is the recorder's last.
    fn after_epoch(&mut self, training: &mut Training, validation: Option<&Validation>) -> Result<Flow> {
        Ok(Flow::Continue)
    }

    /// After a fit that did not fail.
    fn after_fit(&mut self, training: &mut Training) -> Result<()> {
        Ok(())
    }

    /// Asked after each training batch and each epoch, once all callbacks have seen it.
    fn wants_checkpoint(&mut self, training: &Training) -> bool {
        false
    }

    /// Receives the checkpoint that it has just wanted.
    fn on_checkpoint(&mut self, checkpoint: Checkpoint) -> Result<()> {
        Ok(())
    }

    /// What it remembers that steers the fit, for checkpoints to hold. Give `Some` always, or never.
    fn memory(&self) -> Option<Memory> {
        None
    }

    /// Takes its [`memory`](Self::memory) back when a fit resumes, after `before_fit`.
    fn recall(&mut self, memory: Memory) -> Result<()> {
        Ok(())
    }

    /// Its name in a summary.
    fn name(&self) -> &'static str {
        super::learner::short_name::<Self>()
    }
}
