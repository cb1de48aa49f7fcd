//! One batch's way through the model.
//!
//! A pending tensor that is still alive when a plan runs becomes one more output of it. These functions
//! therefore take the batch by value, and let go of all that the caller does not need.

use super::{Learner, Outputs};
use crate::data::TensorBatch;
use crate::error::require;
use crate::nn::{Mode, Module, Weights};
use crate::{Gradients, Result, Team, Tensor, no_grad};

impl<Model: Module> Learner<Model> {
    /// Trains on one batch at the optimizer's present rates, with no callbacks, and returns the loss.
    pub fn step(&mut self, batch: TensorBatch) -> Result<f64> {
        let (_, loss, gradients) = self.record_gradients(batch)?;
        self.optimizer.step(&mut self.model, &gradients)?;
        Ok(loss.item()?.into())
    }

    /// The outputs, the loss and its gradients, all still pending.
    pub(super) fn record_gradients(&self, batch: TensorBatch) -> Result<(Tensor, Tensor, Gradients)> {
        let outputs = self.outputs(&batch, Mode::Train)?;
        let loss = self.loss.loss(&outputs, &batch.labels);
        let gradients = loss.backward();
        Ok((outputs.detach(), loss, gradients))
    }

    /// Adds the answers for a batch of `items`, of which this is the process's share, and leaves the model as it is.
    pub(super) fn infer(&self, (batch, items): (TensorBatch, usize), outputs: &mut Outputs) -> Result<()> {
        let answers = no_grad(|| self.outputs(&batch, Mode::Eval))?;
        drop((batch.images, batch.extras));
        Tensor::evaluate([&answers, &batch.labels])?;
        let team = Team::current();
        outputs.push(&team.gather(answers, items)?, &team.gather(batch.labels, items)?)
    }

    fn outputs(&self, batch: &TensorBatch, mode: Mode) -> Result<Tensor> {
        let outputs = match &self.forward {
            Some(forward) => forward(&self.model, batch, mode),
            None => self.model.forward(&batch.images, mode),
        };
        self.data.label_kind().check_outputs(&outputs, batch.items())?;
        Ok(outputs)
    }

    /// Refuses a training set that nothing could be learned from.
    pub(crate) fn check_batches(&self) -> Result<()> {
        let train = self.data.train();
        require(train.batch_count() > 0, || "the training set has no batches; give it some items".into())?;
        let norms_adapt = self.model.statistics().iter().any(|(_, statistic)| !statistic.is_frozen());
        let (processes, fewest) = (Team::current().size(), 1 + usize::from(norms_adapt));
        require(processes == 1 || train.batch_size() >= fewest * processes, || {
            let (size, least) = (train.batch_size(), fewest * processes);
            format!(
                "{processes} processes cannot share batches of {size}; give a batch size of {least} or more"
            )
        })?;
        require(train.batch_size() >= fewest, || {
            "batch norm cannot train on one image at a time; give a batch size of 2 or more".into()
        })
    }
}

/// The gradients of the batches since the last step.
pub(super) struct Accumulation {
    pub batches: usize,
    sum: Gradients,
    count: usize,
}

impl Accumulation {
    pub fn over(batches: usize) -> Self {
        Self { batches, sum: Gradients::default(), count: 0 }
    }

    pub fn clear(&mut self) {
        *self = Self::over(self.batches);
    }

    /// The sum so far, under the names of the parameters.
    pub fn sums(&self, model: &dyn Module) -> Weights {
        let parameters = model.parameters().into_iter();
        parameters.filter_map(|(name, parameter)| Some((name, self.sum.get(parameter)?.clone()))).collect()
    }

    /// Takes [`sums`](Self::sums) back, after so many `batches` of an epoch.
    pub fn restore(&mut self, model: &dyn Module, sums: &Weights, batches: usize) -> Result<()> {
        for (name, parameter) in model.parameters() {
            let Some(sum) = sums.get(&name) else { continue };
            require(sum.shape() == parameter.shape(), || {
                format!("the checkpoint's gradient does not fit {name}; start the fit again")
            })?;
            self.sum.set(parameter, sum.clone());
            self.count = batches % self.batches;
        }
        Ok(())
    }

    /// Takes a batch's gradients in, and returns the mean if a step is due.
    pub fn add(&mut self, gradients: Gradients, ends_epoch: bool) -> Result<Option<Gradients>> {
        self.sum.accumulate(gradients);
        self.count += 1;
        if self.count < self.batches && !ends_epoch {
            Tensor::evaluate(self.sum.iter())?;
            return Ok(None);
        }
        let Self { sum, count, .. } = std::mem::replace(self, Self::over(self.batches));
        Ok(Some(if count == 1 { sum } else { sum.map(|gradient| gradient / count as f32) }))
    }
}
