//! Choices made by the validation score.

use crate::metrics::{Direction, Metric};
use crate::nn::Weights;
use crate::train::{Callback, Flow, Memory, Training, Validation};
use crate::{Error, Result};

/// The best so far of a metric or, with none, of the validation loss.
#[derive(Default)]
struct Best {
    metric: Option<Box<dyn Metric>>,
    margin: f64,
    score: Option<f64>,
}

impl Best {
    fn check(training: &Training) -> Result<()> {
        training.data.valid().map(drop).ok_or(Error::NoValidationSet)
    }

    /// The score in a form that JSON holds even if it is infinite.
    fn bits(&self) -> Option<u64> {
        self.score.map(f64::to_bits)
    }

    fn set_bits(&mut self, bits: Option<u64>) {
        self.score = bits.map(f64::from_bits);
    }

    /// Whether `validation` is the new best.
    fn update(&mut self, validation: Option<&Validation>) -> Result<bool> {
        let validation = validation.ok_or(Error::NoValidationSet)?;
        let (score, direction) = match &self.metric {
            Some(metric) => (metric.measure(&validation.predictions), metric.direction()),
            None => (validation.loss, Direction::LowerIsBetter),
        };
        let improves = direction.improves(score, self.score, self.margin);
        if improves {
            self.score = Some(score);
        }
        Ok(improves)
    }
}

/// Ends each fit with the weights of the best epoch so far, counting those of earlier phases and fits.
///
/// The best of several scores is a little too good, so report one from images that had no part in the choice:
/// [`Loader::hold_out`](crate::data::Loader::hold_out) sets some aside to choose on.
#[derive(Default)]
pub struct KeepBest {
    best: Best,
    weights: Option<Weights>,
}

impl KeepBest {
    /// Judges by the validation loss.
    pub fn new() -> Self {
        Self::default()
    }

    /// Judges by `metric` instead.
    pub fn by(mut self, metric: impl Metric + 'static) -> Self {
        self.best.metric = Some(Box::new(metric));
        self
    }
}

impl Callback for KeepBest {
    fn memory(&self) -> Option<Memory> {
        Some(Memory::new(self.best.bits(), self.weights.clone().unwrap_or_default()))
    }

    fn recall(&mut self, memory: Memory) -> Result<()> {
        self.best.set_bits(memory.values()?);
        self.weights = self.best.score.map(|_| memory.tensors);
        Ok(())
    }

    fn before_fit(&mut self, training: &mut Training) -> Result<()> {
        Best::check(training)
    }

    fn after_epoch(&mut self, training: &mut Training, validation: Option<&Validation>) -> Result<Flow> {
        if self.best.update(validation)? {
            self.weights = Some(training.model.weights());
        }
        Ok(Flow::Continue)
    }

    fn after_fit(&mut self, training: &mut Training) -> Result<()> {
        if let Some((weights, score)) = self.weights.as_ref().zip(self.best.score) {
            training.model.load_weights(weights)?;
            let name =
                self.best.metric.as_ref().map_or("valid_loss".into(), |metric| metric.name().to_string());
            training.note(format_args!("kept the weights of the best epoch, whose {name} was {score:.4}"));
        }
        Ok(())
    }
}

/// Stops a fit that has not improved for some epochs. Add [`KeepBest`] to end with the best weights.
pub struct EarlyStopping {
    best: Best,
    patience: usize,
    waited: usize,
}

impl EarlyStopping {
    /// Stops after `patience` epochs in a row without a new lowest validation loss.
    pub fn new(patience: usize) -> Self {
        Self { best: Best::default(), patience, waited: 0 }
    }

    /// Judges by `metric` instead.
    pub fn by(mut self, metric: impl Metric + 'static) -> Self {
        self.best.metric = Some(Box::new(metric));
        self
    }

    /// Counts only gains of more than `margin`.
    pub fn margin(mut self, margin: f64) -> Self {
        self.best.margin = margin;
        self
    }
}

impl Callback for EarlyStopping {
    fn memory(&self) -> Option<Memory> {
        Some(Memory::new((self.best.bits(), self.waited), Weights::default()))
    }

    fn recall(&mut self, memory: Memory) -> Result<()> {
        let (bits, waited) = memory.values()?;
        self.best.set_bits(bits);
        self.waited = waited;
        Ok(())
    }

    fn before_fit(&mut self, training: &mut Training) -> Result<()> {
        self.waited = 0;
        Best::check(training)
    }

    fn after_epoch(&mut self, _: &mut Training, validation: Option<&Validation>) -> Result<Flow> {
        self.waited = if self.best.update(validation)? { 0 } else { self.waited + 1 };
        Ok(if self.waited >= self.patience.max(1) { Flow::Stop } else { Flow::Continue })
    }
}
