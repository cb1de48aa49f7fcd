//! A model with its data, loss, optimizer, metrics and callbacks.

use super::step::Accumulation;
use super::{Callback, FINE_TUNE_RATE, Loss, Phase, Rates, Recorder, Schedule, Validation};
use crate::data::{TensorBatch, TrainingData};
use crate::metrics::Metric;
use crate::nn::{BinaryCrossEntropy, CrossEntropy, Freeze, Mode, Module};
use crate::optim::{Adam, Optimizer};
use crate::{Result, Tensor};

type Forward<Model> = Box<dyn Fn(&Model, &TensorBatch, Mode) -> Tensor>;

/// A model with all that trains it.
///
/// It starts with fastai's defaults: cross-entropy (binary for multi-label data), [`Adam::fastai`], and a row
/// for each epoch on standard error.
///
/// ```
/// use tapetum::prelude::*;
///
/// let points = Tensor::randn(&[256, 2]);
/// let dataset = TensorDataset::new(points.clone(), points.argmax(1))?;
/// let data = TrainingData::tensors(&dataset, &dataset, 32);
///
/// let mut learner = Learner::new(data, nn::Linear::new(2, 2)).metric(Accuracy);
/// learner.fit_one_cycle(4, 0.5)?;
/// assert!(learner.recorder.last("accuracy").unwrap() > 0.95);
/// # Ok::<(), tapetum::Error>(())
/// ```
pub struct Learner<Model> {
    /// The model.
    pub model: Model,
    /// The training and validation sets.
    pub data: TrainingData,
    /// The optimizer. Each fit sets its rates, and its moments carry over from one fit to the next.
    pub optimizer: Box<dyn Optimizer>,
    /// Every step and epoch so far.
    pub recorder: Recorder,
    /// The rate that [`fine_tune`](Self::fine_tune) starts from. A pretrained model's is its family's.
    pub fine_tune_rate: f64,
    pub(super) last_validation: Option<Validation>,
    /// `None` stands for the model's own.
    pub(super) forward: Option<Forward<Model>>,
    pub(super) loss: Box<dyn Loss>,
    pub(super) metrics: Vec<Box<dyn Metric>>,
    pub(super) scores_training: bool,
    /// `None` leaves it to the device.
    pub(super) reads_late: Option<bool>,
    pub(super) accumulation: Accumulation,
    pub(super) callbacks: Vec<Box<dyn Callback>>,
    /// Apart from the other callbacks, so that it can be taken away.
    pub(crate) console: Option<Box<dyn Callback>>,
}

impl<Model: Module> Learner<Model> {
    /// A learner with the defaults and no metrics.
    pub fn new(data: TrainingData, model: Model) -> Self {
        let is_multi_label = data.label_kind().is_multi_label;
        Self {
            model,
            data,
            optimizer: Box::new(Adam::fastai(1e-3)),
            recorder: Recorder::default(),
            fine_tune_rate: FINE_TUNE_RATE,
            last_validation: None,
            forward: None,
            loss: if is_multi_label {
                Box::new(BinaryCrossEntropy::new())
            } else {
                Box::new(CrossEntropy::new())
            },
            metrics: Vec::new(),
            scores_training: false,
            reads_late: None,
            accumulation: Accumulation::over(1),
            callbacks: Vec::new(),
            #[cfg(feature = "progress")]
            console: Some(Box::new(crate::progress::Console::default())),
            #[cfg(not(feature = "progress"))]
            console: None,
        }
    }

    /// Adds a score of the validation set to each epoch's row.
    pub fn metric(mut self, metric: impl Metric + 'static) -> Self {
        self.metrics.push(Box::new(metric));
        self
    }

    /// Also takes each metric of the training batches as they pass, as `train_accuracy` and so on.
    pub fn train_metrics(self) -> Self {
        Self { scores_training: true, ..self }
    }

    /// Replaces the loss.
    pub fn loss(self, loss: impl Loss + 'static) -> Self {
        Self { loss: Box::new(loss), ..self }
    }

    /// Replaces the optimizer.
    pub fn optimizer(self, optimizer: impl Optimizer + 'static) -> Self {
        Self { optimizer: Box::new(optimizer), ..self }
    }

    /// Adds a callback.
    pub fn callback(mut self, callback: impl Callback + 'static) -> Self {
        self.callbacks.push(Box::new(callback));
        self
    }

    /// Replaces the forward pass, for a model that takes a batch's [extras](TensorBatch::extras) too.
    pub fn forward(self, forward: impl Fn(&Model, &TensorBatch, Mode) -> Tensor + 'static) -> Self {
        Self { forward: Some(Box::new(forward)), ..self }
    }

    /// Steps once for every so many batches, and at the end of an epoch, with the mean of their gradients.
    pub fn accumulate(self, batches: std::num::NonZero<usize>) -> Self {
        Self { accumulation: Accumulation::over(batches.get()), ..self }
    }

    /// Whether a step's loss and outputs are read only once the next step is under way, so that the device never
    /// waits for the host. [`Callback::after_step`] then comes a batch late. By default they are on a GPU.
    pub fn read_late(self, is_late: bool) -> Self {
        Self { reads_late: Some(is_late), ..self }
    }

    /// Prints nothing.
    pub fn quiet(self) -> Self {
        Self { console: None, ..self }
    }

    /// Freezes all groups but the last, and clears the optimizer's moments.
    pub fn freeze(&mut self, kind: Freeze) {
        self.model.freeze(kind);
        self.optimizer.clear();
    }

    /// Lets everything train, and clears the optimizer's moments.
    pub fn unfreeze(&mut self) {
        self.model.unfreeze();
        self.optimizer.clear();
    }

    /// Trains at constant rates.
    pub fn fit(&mut self, epochs: usize, rates: impl Into<Rates>) -> Result<()> {
        self.fit_phases(&[Phase::new(epochs, rates, Schedule::Constant)])
    }

    /// Trains with rates that rise to their peaks and fall again: [`Schedule::ONE_CYCLE`].
    pub fn fit_one_cycle(&mut self, epochs: usize, rates: impl Into<Rates>) -> Result<()> {
        self.fit_phases(&[Phase::new(epochs, rates, Schedule::ONE_CYCLE)])
    }

    /// Trains at constant rates that fall in the last quarter: [`Schedule::FLAT_COSINE`].
    pub fn fit_flat_cos(&mut self, epochs: usize, rates: impl Into<Rates>) -> Result<()> {
        self.fit_phases(&[Phase::new(epochs, rates, Schedule::FLAT_COSINE)])
    }

    /// Trains the head for one epoch and then everything for `epochs`. [`Phase::fine_tune`] takes a rate too.
    pub fn fine_tune(&mut self, epochs: usize) -> Result<()> {
        self.fit_phases(&Phase::fine_tune(epochs, self.fine_tune_rate))
    }

    /// Trains through `phases`, as one fit.
    ///
    /// # Errors
    /// If a setting does not fit the model, a batch cannot be read or [held](Self::check_memory), a callback
    /// fails, or the loss stops being finite. After that last one the weights are of no use.
    pub fn fit_phases(&mut self, phases: &[Phase]) -> Result<()> {
        self.fit_from(phases, None)
    }

    /// The model's layers with their output shapes and parameter counts, then the optimizer, the loss, the
    /// metrics and the callbacks.
    pub fn summary(&self) -> Result<String> {
        self.check_batches()?;
        let batch = self.data.train().epoch(0).next().transpose()?;
        let layers = self.model.summary(batch.as_ref().map_or(&[], |batch| batch.images.shape()))?;
        let list = |names: Vec<String>| if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        let metrics = list(self.metrics.iter().map(|metric| metric.name()).collect());
        let callbacks = list(self.callbacks.iter().map(|callback| callback.name().to_owned()).collect());
        let (optimizer, loss) = (self.optimizer.name(), self.loss.name());
        Ok(format!(
            "{layers}\n\nOptimizer: {optimizer}\nLoss: {loss}\nMetrics: {metrics}\nCallbacks: {callbacks}"
        ))
    }

    /// The number of groups that rates are spread over.
    pub(super) fn group_count(&self) -> usize {
        self.optimizer
            .state()
            .groups
            .as_ref()
            .map_or_else(|| self.model.groups().count(), |groups| groups.count())
    }
}

/// A type's name without its path and parameters.
pub(super) fn short_name<T: ?Sized>() -> &'static str {
    let name = std::any::type_name::<T>();
    let path = name.split_once('<').map_or(name, |(path, _)| path);
    path.rsplit_once("::").map_or(path, |(_, name)| name)
}
