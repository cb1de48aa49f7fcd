//! The learning-rate finder.

use super::{Learner, RateSweep, Recorder};
use crate::nn::Module;
use crate::{RandomState, Result};

const STEPS: usize = 100;
const FIRST_RATE: f64 = 1e-7;
const LAST_RATE: f64 = 10.0;

/// The sweep ends once the smoothed loss is this many times its lowest.
const EXPLOSION: f64 = 4.0;

impl<Model: Module> Learner<Model> {
    /// Trains for up to 100 steps at rates that rise from 1e-7 towards 10, with no callbacks, and returns the
    /// curve. The model, the optimizer and the random state are then put back exactly, even after an error.
    ///
    /// ```no_run
    /// # let mut learner = tapetum::Learner::pretrained(tapetum::data::DataBlock::images("pets").load()?, "resnet34")?;
    /// let rate = learner.lr_find()?.valley();
    /// learner.fit_one_cycle(3, rate)?;
    /// # Ok::<(), tapetum::Error>(())
    /// ```
    pub fn lr_find(&mut self) -> Result<RateSweep> {
        self.check_batches()?;
        let (weights, state, random) =
            (self.model.weights(), self.optimizer.state().clone(), RandomState::current());
        let points = self.sweep();
        self.model.load_weights(&weights)?;
        *self.optimizer.state_mut() = state;
        random.restore();
        RateSweep::new(&points?, STEPS)
    }

    fn sweep(&mut self) -> Result<Vec<(f64, f64)>> {
        let data = self.data.clone();
        let (mut recorder, mut lowest) = (Recorder::default(), f64::INFINITY);
        #[cfg(feature = "progress")]
        let mut bar = self
            .console
            .is_some()
            .then(|| crate::progress::Bar::new("finding a rate", "steps", Some(STEPS as u64)));
        for (step, batch) in (0..STEPS).zip((0..STEPS).flat_map(|epoch| data.train().epoch(epoch))) {
            let rate = FIRST_RATE * (LAST_RATE / FIRST_RATE).powf(step as f64 / STEPS as f64);
            self.optimizer.set_rate(rate);
            let loss = recorder.record_step(self.step(batch?)?, rate);
            #[cfg(feature = "progress")]
            bar.iter_mut().for_each(|bar| bar.reach(step as u64 + 1));
            lowest = lowest.min(loss);
            if !loss.is_finite() || loss > EXPLOSION * lowest {
                break;
            }
        }
        Ok(recorder.steps.iter().map(|step| (step.rate, step.smoothed_loss)).collect())
    }
}
