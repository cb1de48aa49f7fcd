//! The training loop.

use std::time::Instant;

use super::{Callback, Flow, Learner, Outputs, Phase, Position, Trainable, Training, Validation};
use crate::error::require;
use crate::nn::Module;
use crate::{Error, Result};

/// A learner on its way through some phases.
struct Fit<'a, Model> {
    learner: &'a mut Learner<Model>,
    phases: &'a [Phase],
    position: Position,
}

impl<Model: Module> Learner<Model> {
    /// Trains through `phases` from `position` on.
    pub(super) fn fit_from(&mut self, phases: &[Phase], position: Position) -> Result<()> {
        self.check_batches()?;
        for phase in phases {
            phase.rates.spread(self.group_count())?;
        }
        require(phases.get(position.phase).is_some_and(|phase| position.epoch <= phase.epochs), || {
            format!("{position:?} lies outside the {} phases of this fit; start inside one", phases.len())
        })?;
        self.accumulation.clear();
        Fit { learner: self, phases, position }.run()
    }
}

impl<Model: Module> Fit<'_, Model> {
    fn run(mut self) -> Result<()> {
        self.emit(|callback, training| callback.before_fit(training))?;
        let mut flow = Flow::Continue;
        loop {
            let phase = &self.phases[self.position.phase];
            self.enter(phase);
            while flow == Flow::Continue && self.position.epoch < phase.epochs {
                flow = self.epoch(phase)?;
            }
            if flow == Flow::Stop || self.position.phase + 1 == self.phases.len() {
                return self.emit(|callback, training| callback.after_fit(training));
            }
            self.position = Position { phase: self.position.phase + 1, epoch: 0, batch: 0 };
        }
    }

    fn epoch(&mut self, phase: &Phase) -> Result<Flow> {
        let (start, data) = (Instant::now(), self.learner.data.clone());
        let mut seen = self.learner.scores_training.then(|| Outputs::new(data.label_kind()));
        let mut flow = Flow::Continue;
        let own_momentum = self.learner.optimizer.state().momentum;
        self.emit(|callback, training| callback.before_epoch(training))?;

        for batch in data.train().epoch_from(self.learner.recorder.epochs.len(), self.position.batch) {
            let mut batch = batch?;
            // Metrics are taken against the true labels, whatever a callback makes of them.
            let labels = seen.is_some().then(|| batch.labels.clone());
            let rate = self.follow_schedule(phase)?;
            self.emit(|callback, training| callback.before_batch(training, &mut batch))?;
            let (outputs, loss, gradients) = self.learner.record_gradients(batch)?;
            let outputs = seen.is_some().then_some(outputs);
            let ends_epoch = self.position.batch + 1 == data.train().batch_count();
            if let Some(mut gradients) = self.learner.accumulation.add(gradients, ends_epoch)? {
                self.emit(|callback, training| callback.before_step(training, &mut gradients))?;
                self.learner.optimizer.step(&mut self.learner.model, &gradients)?;
            }
            self.learner.optimizer.set_momentum(own_momentum);
            let loss = self.finite(loss.item()?.into())?;
            self.learner.recorder.record_step(loss, rate);
            if let (Some(seen), Some(outputs), Some(labels)) = (&mut seen, outputs, labels) {
                seen.push(&outputs, &labels)?;
            }
            self.position.batch += 1;
            flow = self.emit(|callback, training| callback.after_batch(training))?;
            if flow == Flow::Stop {
                break;
            }
        }

        let validation = self.validate()?;
        let seen = seen.filter(|seen| seen.items() > 0).map(|seen| seen.predictions()).transpose()?;
        self.learner.recorder.record_epoch(
            &self.learner.metrics,
            seen.as_ref(),
            validation.as_ref(),
            start.elapsed(),
        );
        self.position = Position { epoch: self.position.epoch + 1, batch: 0, ..self.position };
        flow = flow.max(self.emit(|callback, training| callback.after_epoch(training, validation.as_ref()))?);
        self.learner.last_validation = validation;
        Ok(flow)
    }

    /// A resumed phase keeps the moments and the smoothed loss that it was given.
    fn enter(&mut self, phase: &Phase) {
        let Learner { model, optimizer, recorder, .. } = self.learner;
        match phase.trainable {
            Some(Trainable::Head(kind)) => model.freeze(kind),
            Some(Trainable::Everything) => model.unfreeze(),
            None => {}
        }
        if (self.position.epoch, self.position.batch) == (0, 0) {
            recorder.restart_smoothing();
            if phase.trainable.is_some() {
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
        for batch in valid.epoch(0) {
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
    fn emit<Answer: Default + Ord>(
        &mut self,
        mut event: impl FnMut(&mut dyn Callback, &mut Training) -> Result<Answer>,
    ) -> Result<Answer> {
        let Learner { model, optimizer, data, recorder, callbacks, console, .. } = self.learner;
        let (phases, position) = (self.phases, self.position);
        let mut training = Training { model, optimizer: &mut **optimizer, data, recorder, phases, position };
        let mut callbacks = console.iter_mut().chain(callbacks);
        callbacks.try_fold(Answer::default(), |answer, callback| {
            Ok(answer.max(event(&mut **callback, &mut training)?))
        })
    }
}
