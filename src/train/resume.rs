//! Taking a checkpoint of a fit, and going on from one.

use std::time::{Duration, Instant};

use super::checkpoint::Progress;
use super::fit::Fit;
use super::{Checkpoint, Learner, Phase, Position, differences};
use crate::error::require;
use crate::nn::Module;
use crate::{Error, RandomState, Result};

impl<Model: Module> Learner<Model> {
    /// Finishes the fit through `phases` that `checkpoint` was taken in. It ends bit for bit as the unbroken
    /// fit does.
    ///
    /// # Errors
    /// If the phases, the images, the batches, the optimizer or the callbacks that have a memory are not those
    /// of that fit. The message names the difference. A change inside a loss, a callback or your own data
    /// cannot be seen.
    pub fn resume(&mut self, phases: &[Phase], checkpoint: Checkpoint) -> Result<()> {
        if let Some(changes) = differences(&checkpoint.progress.settings, &self.settings(phases)) {
            return Err(Error::Setting(format!(
                "the checkpoint is of another fit ({changes}); resume with its data and settings"
            )));
        }
        let Position { phase, epoch, batch } = checkpoint.position();
        let is_inside = phases.get(phase).is_some_and(|phase| (epoch, batch) <= (phase.epochs, 0));
        require(is_inside && batch <= self.data.train().batch_count(), || {
            "the checkpoint lies outside its own fit; start the fit again".into()
        })?;
        self.fit_from(phases, Some(checkpoint))
    }
}

impl<Model: Module> Fit<'_, Model> {
    /// Gives a checkpoint to the callbacks that want one. All have handled the last event by now.
    pub(super) fn offer_checkpoint(&mut self) -> Result<()> {
        let mut answers = Vec::new();
        self.emit(|callback, training| {
            answers.push(callback.wants_checkpoint(training));
            Ok(())
        })?;
        if !answers.contains(&true) {
            return Ok(());
        }
        self.catch_up()?;
        let (checkpoint, mut answers) = (self.checkpoint(), answers.into_iter());
        self.emit(|callback, _| match answers.next() {
            Some(true) => callback.on_checkpoint(checkpoint.clone()),
            _ => Ok(()),
        })
    }

    fn checkpoint(&self) -> Checkpoint {
        let Learner { model, optimizer, accumulation, recorder, callbacks, .. } = &*self.learner;
        Checkpoint {
            model: model.weights(),
            optimizer: optimizer.state().tensors(),
            gradients: accumulation.sums(model),
            seen: self.seen.as_ref().map(|seen| seen.tensors()).unwrap_or_default(),
            progress: Progress {
                settings: self.learner.settings(self.phases),
                position: self.position,
                flow: self.flow,
                seconds: self.epoch_start.elapsed().as_secs_f64(),
                recorder: recorder.clone(),
                random: RandomState::current(),
                callbacks: callbacks.iter().filter_map(|callback| callback.memory()).collect(),
                notes: serde_json::Value::Null,
            },
        }
    }

    /// Comes after the events that open the fit and its unfinished epoch, and so undoes whatever they reset.
    pub(super) fn restore(&mut self, checkpoint: Checkpoint) -> Result<()> {
        let Progress { flow, seconds, random, callbacks: memories, .. } = checkpoint.progress;
        let Learner { model, optimizer, accumulation, callbacks, .. } = self.learner;
        model.load_weights(&checkpoint.model)?;
        optimizer.state_mut().load_tensors(&checkpoint.optimizer)?;
        accumulation.restore(model, &checkpoint.gradients, self.position.batch)?;
        let remembering = callbacks.iter_mut().filter(|callback| callback.memory().is_some());
        remembering.zip(memories).try_for_each(|(callback, memory)| callback.recall(memory))?;
        self.seen.as_mut().map(|seen| seen.push_tensors(&checkpoint.seen)).transpose()?;
        random.restore();
        self.flow = flow;
        let spent = Duration::try_from_secs_f64(seconds).unwrap_or_default();
        self.epoch_start = Instant::now().checked_sub(spent).unwrap_or(self.epoch_start);
        Ok(())
    }
}
