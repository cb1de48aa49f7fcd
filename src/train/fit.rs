//! The training loop.

use std::time::Instant;

use serde_json::json;

use super::{Callback, Checkpoint, Flow, Learner, Outputs, Phase, Position, Training, Validation};
use crate::data::TensorBatch;
use crate::error::require;
use crate::nn::Module;
use crate::{Device, Error, Result, Team, Tensor};

/// A learner on its way through some phases.
pub(super) struct Fit<'a, Model> {
    pub learner: &'a mut Learner<Model>,
    pub phases: &'a [Phase],
    pub position: Position,
    pub flow: Flow,
    pub epoch_start: Instant,
    /// The outputs of this epoch's training batches, if they are scored.
    pub seen: Option<Outputs>,
    /// The last step, if its results are read late.
    unread: Option<Unread>,
}

/// What a step leaves for the host.
struct Unread {
    loss: Tensor,
    rate: f64,
    outputs: Tensor,
    /// The outputs and labels of the whole batch, if it is scored.
    scored: Option<(Tensor, Tensor)>,
}

impl<Model: Module> Learner<Model> {
    /// Trains through `phases`, from their start or from a checkpoint.
    pub(super) fn fit_from(&mut self, phases: &[Phase], checkpoint: Option<Checkpoint>) -> Result<()> {
        self.check_batches()?;
        require(!phases.is_empty(), || "a fit has no phases; give it one".into())?;
        for phase in phases {
            phase.rates.spread(self.group_count())?;
        }
        self.check_memory(phases)?;
        self.accumulation.clear();
        let position = checkpoint.as_ref().map(Checkpoint::position).unwrap_or_default();
        Team::current().agree(|| json!({"fit": self.settings(phases), "position": position}))?;
        Team::current().start_fit(&mut self.model)?;
        if let Some(checkpoint) = &checkpoint {
            (self.recorder, self.last_validation) = (checkpoint.recorder().clone(), None);
        }
        let (flow, epoch_start) = (Flow::Continue, Instant::now());
        let fit = Fit { learner: self, phases, position, flow, epoch_start, seen: None, unread: None };
        fit.run(checkpoint).map_err(|error| self.with_smaller_batch(error))
    }
}

impl<Model: Module> Fit<'_, Model> {
    fn run(mut self, checkpoint: Option<Checkpoint>) -> Result<()> {
        self.emit(|callback, training| callback.before_fit(training))?;
        self.enter_phase();
        if let Some(checkpoint) = checkpoint {
            if self.position.batch > 0 {
                self.open_epoch()?;
            }
            self.restore(checkpoint)?;
        }
        loop {
            let (phase, goes_on) = (&self.phases[self.position.phase], self.flow == Flow::Continue);
            if self.position.batch > 0 || goes_on && self.position.epoch < phase.epochs {
                self.epoch(phase)?;
            } else if goes_on && self.position.phase + 1 < self.phases.len() {
                self.position = Position { phase: self.position.phase + 1, epoch: 0, batch: 0 };
                self.enter_phase();
            } else {
                return self.emit(|callback, training| callback.after_fit(training));
            }
        }
    }

    /// Runs an epoch, or the rest of one.
    fn epoch(&mut self, phase: &Phase) -> Result<()> {
        if self.position.batch == 0 {
            self.open_epoch()?;
        }
        let data = self.learner.data.clone();
        let (epoch, share) = (self.learner.recorder.epochs.len(), Team::current().share());
        let mut batches = data.train().shares_from(epoch, self.position.batch, share);
        while self.flow == Flow::Continue
            && let Some(batch) = batches.next()
        {
            self.train_on(batch?, phase)?;
            self.position.batch += 1;
            self.flow = agreed(self.emit(|callback, training| callback.after_batch(training))?);
            self.offer_checkpoint()?;
        }
        drop(batches);
        self.catch_up()?;

        let validation = self.validate()?;
        let seen =
            self.seen.take().filter(|seen| seen.items() > 0).map(|seen| seen.predictions()).transpose()?;
        let Learner { recorder, metrics, .. } = self.learner;
        recorder.record_epoch(metrics, seen.as_ref(), validation.as_ref(), self.epoch_start.elapsed());
        self.position = Position { epoch: self.position.epoch + 1, batch: 0, ..self.position };
        let flow = self.emit(|callback, training| callback.after_epoch(training, validation.as_ref()))?;
        self.flow = self.flow.max(agreed(flow));
        self.learner.last_validation = validation;
        self.offer_checkpoint()
    }

    fn open_epoch(&mut self) -> Result<()> {
        self.epoch_start = Instant::now();
        self.seen = self.learner.scores_training.then(|| Outputs::new(self.learner.data.label_kind()));
        self.emit(|callback, training| callback.before_epoch(training))
    }

    fn train_on(&mut self, (mut batch, items): (TensorBatch, usize), phase: &Phase) -> Result<()> {
        // Metrics are taken against the true labels, whatever a callback makes of them.
        let labels = self.seen.is_some().then(|| batch.labels.clone());
        let own_momentum = self.learner.optimizer.state().momentum;
        let rate = self.follow_schedule(phase)?;
        self.emit(|callback, training| callback.before_batch(training, &mut batch))?;
        let (outputs, loss, gradients) = self.learner.record_gradients(batch)?;
        let team = Team::current();
        let (loss, gradients) = team.pool(&self.learner.model, loss, gradients, items)?;
        let ends_epoch = self.position.batch + 1 == self.learner.data.train().batch_count();
        if let Some(mut gradients) = self.learner.accumulation.add(gradients, ends_epoch)? {
            self.emit(|callback, training| callback.before_step(training, &mut gradients))?;
            self.learner.optimizer.step(&mut self.learner.model, &gradients)?;
        }
        self.learner.optimizer.set_momentum(own_momentum);
        let whole =
            |labels| Ok::<_, Error>((team.gather(outputs.clone(), items)?, team.gather(labels, items)?));
        let scored = labels.map(whole).transpose()?;
        // The step before this one has had this one's recording to finish in.
        self.catch_up()?;
        let is_late = self.learner.reads_late.unwrap_or_else(|| Device::current().own_memory().is_some());
        if is_late {
            // A plan of its own would later be queued behind the next step, and the read would wait for both.
            Tensor::evaluate([&loss, &outputs])?;
        }
        self.unread = Some(Unread { loss, rate, outputs, scored });
        if is_late { Ok(()) } else { self.catch_up() }
    }

    /// Reads the results of the last step, unless that has been done.
    pub fn catch_up(&mut self) -> Result<()> {
        let Some(Unread { loss, rate, outputs, scored }) = self.unread.take() else { return Ok(()) };
        let loss = self.finite(loss.item()?.into())?;
        self.learner.recorder.record_step(loss, rate);
        self.emit(|callback, training| callback.after_step(training, &outputs))?;
        self.seen
            .as_mut()
            .zip(scored)
            .map_or(Ok(()), |(seen, (outputs, labels))| seen.push(&outputs, &labels))
    }

    /// A resumed phase keeps the smoothed loss that it was given.
    fn enter_phase(&mut self) {
        let Learner { model, optimizer, recorder, .. } = self.learner;
        let Position { phase, epoch, batch } = self.position;
        Phase::freeze_as_after(&self.phases[..=phase], model);
        // Gradients come in the order that their leaves were made, and a sum over them rounds by that order.
        // A resumed fit makes the leaves in the model's order, so every fit does.
        for (_, parameter) in model.parameters_mut() {
            parameter.set(&parameter.detach());
        }
        if (epoch, batch) == (0, 0) {
            recorder.restart_smoothing();
            if self.phases[phase].trainable.is_some() {
                optimizer.clear();
            }
        }
    }

    /// Sets the optimizer for the batch in hand, and returns the last group's rate.
    fn follow_schedule(&mut self, phase: &Phase) -> Result<f64> {
        let Position { epoch, batch, .. } = self.position;
        let done = epoch as f64 + batch as f64 / self.learner.data.train().batch_count() as f64;
        let share = phase.schedule.share(done, phase.epochs);
        let rates: Vec<f64> =
            phase.rates.spread(self.learner.group_count())?.iter().map(|peak| peak * share).collect();
        self.learner.optimizer.set_rates(&rates);
        if let Some(momentum) = phase.schedule.momentum(done, phase.epochs) {
            self.learner.optimizer.set_momentum(momentum);
        }
        Ok(rates[rates.len() - 1])
    }

    fn validate(&mut self) -> Result<Option<Validation>> {
        self.emit(|callback, training| callback.before_validation(training))?;
        let data = self.learner.data.clone();
        let Some(valid) = data.valid() else { return Ok(None) };
        let mut outputs = Outputs::new(data.label_kind());
        for batch in valid.shares_from(0, 0, Team::current().share()) {
            self.learner.infer(batch?, &mut outputs)?;
            self.emit(|callback, training| callback.after_validation_batch(training, outputs.items()))?;
        }
        let validation = outputs.validation(&*self.learner.loss)?;
        self.finite(validation.loss)?;
        Ok(Some(validation))
    }

    fn finite(&self, loss: f64) -> Result<f64> {
        if loss.is_finite() {
            Ok(loss)
        } else {
            Err(Error::Diverged { loss, epoch: self.learner.recorder.epochs.len() + 1 })
        }
    }

    /// Sends an event to every callback. Of their answers, `Stop` wins.
    pub fn emit<Answer: Default + Ord>(
        &mut self,
        mut event: impl FnMut(&mut dyn Callback, &mut Training) -> Result<Answer>,
    ) -> Result<Answer> {
        let Learner { model, optimizer, data, recorder, callbacks, console, .. } = self.learner;
        let (phases, position, is_quiet) = (self.phases, self.position, console.is_none());
        let mut training =
            Training { model, optimizer: &mut **optimizer, data, recorder, phases, position, is_quiet };
        let mut callbacks = console.iter_mut().chain(callbacks);
        callbacks.try_fold(Answer::default(), |answer, callback| {
            Ok(answer.max(event(&mut **callback, &mut training)?))
        })
    }
}

/// If one process stopped alone, the others would wait for it.
fn agreed(flow: Flow) -> Flow {
    if Team::current().any(flow == Flow::Stop) { Flow::Stop } else { Flow::Continue }
}
