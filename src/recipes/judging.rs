//! Judgements of a model in which each class counts the same, however few its images.

use crate::metrics::{Direction, Metric, Predictions};
use crate::train::Recorder;
use crate::{Error, Result};

/// A right answer that gets less than this lies 69 logits behind, which no working model brings about.
const IMPOSSIBLE: f32 = 1e-30;

/// The share of such answers that a few odd images or wrong labels cannot explain.
const RUNAWAY_SHARE: f64 = 0.1;

/// A training loss that no fit ends on unless its weights have run away.
const RUNAWAY_LOSS: f64 = 100.0;

/// The loss that training on evenly drawn classes lowers. The plain loss would prefer an epoch that neglects
/// the small ones.
pub(super) struct BalancedLoss;

impl Metric for BalancedLoss {
    fn name(&self) -> String {
        "balanced_loss".into()
    }

    fn direction(&self) -> Direction {
        Direction::LowerIsBetter
    }

    fn measure(&self, predictions: &Predictions) -> f64 {
        mean_over_classes(predictions, |item, _| predictions.loss(item))
    }
}

/// The mean loss at the temperature that suits it best, so that a model does not lose for being too sure of itself.
pub(super) fn calibrated_loss(predictions: &Predictions, is_balanced: bool) -> f64 {
    let calibrated = predictions.at_temperature(predictions.fit_temperature());
    if is_balanced {
        return BalancedLoss.measure(&calibrated);
    }
    (0..calibrated.items()).map(|item| calibrated.loss(item)).sum::<f64>() / calibrated.items() as f64
}

/// Refuses a model whose weights have grown so large that its answers mean nothing, though they are finite.
pub(super) fn refuse_runaway(predictions: &Predictions) -> Result<()> {
    let is_ruled_out = |item, class: usize| f64::from(predictions.probabilities(item)[class] < IMPOSSIBLE);
    if mean_over_classes(predictions, is_ruled_out) > RUNAWAY_SHARE { Err(Error::RanAway) } else { Ok(()) }
}

/// Refuses the last epoch of a fit that ran away, even if it gets an easy validation set right.
pub(super) fn refuse_runaway_ending(recorder: &Recorder) -> Result<()> {
    if recorder.last("train_loss").is_some_and(|loss| loss > RUNAWAY_LOSS) {
        Err(Error::RanAway)
    } else {
        Ok(())
    }
}

/// The mean, over the classes that occur, of the mean `value` of each one's items.
fn mean_over_classes(predictions: &Predictions, value: impl Fn(usize, usize) -> f64) -> f64 {
    let mut totals = vec![(0.0, 0.0); predictions.classes()];
    for item in 0..predictions.items() {
        for class in predictions.actual(item) {
            totals[class] = (totals[class].0 + value(item, class), totals[class].1 + 1.0);
        }
    }
    totals.retain(|&(_, count)| count > 0.0);
    totals.iter().map(|(sum, count)| sum / count).sum::<f64>() / totals.len() as f64
}
