//! A moving average of a model's weights.

use tapetum_tensor::Tensor;

use crate::Result;
use crate::nn::{Module, Weights};

/// An exponential moving average (EMA) of parameters and running statistics, which often predicts
/// better than the last of them.
///
/// It is the weighted mean of the weights that it was shown, so even in a short run it keeps
/// nothing of those that training started from. A weight that never changes is kept bit for bit.
#[derive(Clone, Debug)]
pub struct WeightAverage {
    /// The average so far, for [`Module::load_weights`]. It is empty before the first update.
    pub weights: Weights,
    /// The number of updates so far.
    pub updates: u32,
    decay: f64,
}

impl WeightAverage {
    /// Each update counts `decay` times as much as the next, so 0.99 spans about 100 of them.
    #[track_caller]
    pub fn new(decay: f64) -> Self {
        assert!((0.0..1.0).contains(&decay), "the decay runs from 0 up to, but without, 1, unlike {decay}");
        Self { weights: Weights::default(), updates: 0, decay }
    }

    /// Takes the model's present weights in.
    pub fn update(&mut self, model: &dyn Module) -> Result<()> {
        let mut weights = model.weights();
        if self.updates > 0 {
            self.weights.check_fit(&weights)?;
            let share = (1.0 - self.decay) / (1.0 - self.decay.powf(f64::from(self.updates) + 1.0));
            for (new, old) in weights.values_mut().zip(self.weights.values()) {
                if new.id() != old.id() {
                    *new = (&*new - old) * share + old;
                }
            }
        }
        Tensor::evaluate(weights.values())?;
        (self.weights, self.updates) = (weights, self.updates.saturating_add(1));
        Ok(())
    }
}
