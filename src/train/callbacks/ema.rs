//! Validating and ending with averaged weights.

use crate::nn::Weights;
use crate::optim::WeightAverage;
use crate::train::{Callback, Flow, Memory, Training};
use crate::{Gradients, Result};

const AVERAGE: &str = "average";
const TRAINED: &str = "trained";

/// Keeps an exponential moving average of the weights. Validation scores the average, other callbacks see it
/// after each epoch, and the fit ends with it in the model.
#[derive(Clone, Debug)]
pub struct Ema {
    empty: WeightAverage,
    average: WeightAverage,
    /// The weights that training goes on from, while the model holds the average.
    trained: Option<Weights>,
    stepped: bool,
}

impl Ema {
    /// Each step counts `decay` times as much as the next, so 0.99 spans about 100 of them.
    ///
    /// # Panics
    /// If `decay` is not from 0 up to, but without, 1.
    #[track_caller]
    pub fn new(decay: f64) -> Self {
        let empty = WeightAverage::new(decay);
        Self { average: empty.clone(), empty, trained: None, stepped: false }
    }
}

impl Callback for Ema {
    fn memory(&self) -> Option<Memory> {
        let mut tensors = self.average.weights.clone().with_prefix(AVERAGE);
        tensors.extend(self.trained.clone().unwrap_or_default().with_prefix(TRAINED));
        Some(Memory::new(self.average.updates, tensors))
    }

    fn recall(&mut self, memory: Memory) -> Result<()> {
        (self.average.updates, self.average.weights) = (memory.values()?, memory.tensors.under(AVERAGE));
        self.trained = Some(memory.tensors.under(TRAINED)).filter(|trained| !trained.is_empty());
        Ok(())
    }

    fn before_fit(&mut self, _: &mut Training) -> Result<()> {
        (self.average, self.trained) = (self.empty.clone(), None);
        Ok(())
    }

    fn before_epoch(&mut self, training: &mut Training) -> Result<()> {
        Ok(self.trained.take().map_or(Ok(()), |trained| training.model.load_weights(&trained))?)
    }

    fn before_step(&mut self, _: &mut Training, _: &mut Gradients) -> Result<()> {
        self.stepped = true;
        Ok(())
    }

    fn after_batch(&mut self, training: &mut Training) -> Result<Flow> {
        if std::mem::take(&mut self.stepped) {
            self.average.update(training.model)?;
        }
        Ok(Flow::Continue)
    }

    fn before_validation(&mut self, training: &mut Training) -> Result<()> {
        if self.average.updates > 0 {
            self.trained = Some(training.model.weights());
            training.model.load_weights(&self.average.weights)?;
        }
        Ok(())
    }
}
