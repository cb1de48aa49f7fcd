//! Scores of a model's answers.
//!
//! A metric sees the [`Predictions`] for a whole set at once, so a short last batch has its true weight, and
//! scores that are not means, such as [`F1`] and [`RocAuc`], are exact.
//!
//! ```
//! use tapetum::data::Targets;
//! use tapetum::metrics::{Accuracy, BalancedAccuracy, Metric, Predictions};
//!
//! let probabilities = vec![0.9, 0.1, 0.8, 0.2, 0.7, 0.3, 0.6, 0.4];
//! let predictions = Predictions::new(probabilities, Targets::Single(vec![0, 0, 0, 1]), 2)?;
//! assert_eq!(Accuracy.measure(&predictions), 0.75);
//! assert_eq!(BalancedAccuracy.measure(&predictions), 0.5);
//! # Ok::<(), tapetum::Error>(())
//! ```

mod accuracy;
mod per_class;
mod predictions;
mod roc;

pub use accuracy::{Accuracy, ErrorRate, LabelAccuracy, TopK};
pub use per_class::{BalancedAccuracy, ClassCounts, F1, Precision, Recall};
pub use predictions::Predictions;
pub(crate) use predictions::{chosen_classes, confidence};
pub use roc::RocAuc;

/// Which way a score improves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// As with accuracy.
    HigherIsBetter,
    /// As with a loss.
    LowerIsBetter,
}

impl Direction {
    /// Whether `score` beats `best` by more than `margin`. NaN never does, and any other score beats `None`.
    pub fn improves(self, score: f64, best: Option<f64>, margin: f64) -> bool {
        match (self, best) {
            (_, None) => !score.is_nan(),
            (Self::HigherIsBetter, Some(best)) => score > best + margin,
            (Self::LowerIsBetter, Some(best)) => score < best - margin,
        }
    }
}

/// A score that knows its name and which way it improves.
pub trait Metric {
    /// The heading of its column, such as `error_rate`.
    fn name(&self) -> String;

    /// Which way it improves.
    fn direction(&self) -> Direction;

    /// The score of a whole set. NaN if that set does not define it.
    fn measure(&self, predictions: &Predictions) -> f64;
}

/// Declares a metric that has no settings.
macro_rules! metric {
    ($(#[$doc:meta])* $metric:ident, $name:literal, $direction:ident, $measure:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $metric;

        impl $crate::metrics::Metric for $metric {
            fn name(&self) -> String {
                $name.to_owned()
            }

            fn direction(&self) -> $crate::metrics::Direction {
                $crate::metrics::Direction::$direction
            }

            fn measure(&self, predictions: &$crate::metrics::Predictions) -> f64 {
                let measure: fn(&$crate::metrics::Predictions) -> f64 = $measure;
                measure(predictions)
            }
        }
    };
}
use metric;

/// NaN if there are no values.
fn mean(values: impl IntoIterator<Item = impl Into<f64>>) -> f64 {
    let (sum, count) =
        values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value.into(), count + 1.0));
    sum / count
}
