//! Shares of right answers.

use super::{Direction, Metric, Predictions, mean, metric};

metric! {
    /// The share of items with the right answer. In multi-label data, all of an item's classes must be right.
    Accuracy, "accuracy", HigherIsBetter,
    |predictions| mean((0..predictions.items()).map(|item| predictions.is_right(item)))
}

metric! {
    /// One minus [`Accuracy`].
    ErrorRate, "error_rate", LowerIsBetter,
    |predictions| 1.0 - Accuracy.measure(predictions)
}

metric! {
    /// The share of right yes-or-no answers over all items and classes: fastai's `accuracy_multi`. Where
    /// most classes are absent, a model that always says no scores well on it.
    LabelAccuracy, "label_accuracy", HigherIsBetter,
    |predictions| {
        let wrong = predictions.class_counts().iter().map(|counts| counts.actual + counts.chosen - 2 * counts.right).sum::<usize>();
        1.0 - wrong as f64 / (predictions.items() * predictions.classes()) as f64
    }
}

/// The share of items with a right class among this many likeliest.
#[derive(Clone, Copy, Debug)]
pub struct TopK(pub usize);

impl Metric for TopK {
    fn name(&self) -> String {
        format!("top_{}_accuracy", self.0)
    }

    fn direction(&self) -> Direction {
        Direction::HigherIsBetter
    }

    fn measure(&self, predictions: &Predictions) -> f64 {
        mean((0..predictions.items()).map(|item| {
            let probabilities = predictions.probabilities(item);
            let mut classes = Vec::from_iter(0..predictions.classes());
            classes.sort_by(|&first, &second| probabilities[second].total_cmp(&probabilities[first]));
            classes.iter().take(self.0).any(|&class| predictions.has(item, class))
        }))
    }
}
