//! Where a model fails, and whether to trust it. A run's report shows these facts.
//!
//! ```no_run
//! # let data = tapetum::data::DataBlock::images("pets").load()?;
//! # let learner = tapetum::Learner::pretrained(data, "resnet34")?;
//! let found = learner.interpret()?;
//! let verdict = found.verdict();
//! println!("{:.3}, within {:.3?}, against {:.3}", verdict.accuracy, verdict.interval, verdict.baseline);
//! let calibrated = learner.classifier()?.with_temperature(found.predictions().fit_temperature())?;
//! # Ok::<(), tapetum::Error>(())
//! ```

mod calibration;
mod confusion;
mod feature_map;
mod heat_map;
mod suspects;
mod verdict;

pub use calibration::{ConfidenceBin, Reliability};
pub use confusion::{Confusion, ConfusionMatrix};
pub use heat_map::HeatMap;
use serde::Serialize;
pub use suspects::{LabelMargins, Suspect};
pub use verdict::{ClassScores, Verdict};

use crate::data::Loader;
use crate::metrics::Predictions;

/// A model's predictions for a set, beside that set's images and class names.
#[derive(Clone, Debug)]
pub struct Interpretation {
    loader: Loader,
    predictions: Predictions,
}

/// An image that the model got wrong.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Mistake {
    /// Its index, for [`Loader::item`] and [`Loader::image`].
    #[serde(skip)]
    pub index: usize,
    /// Its [name](crate::data::Item::name).
    pub file: String,
    /// Its class names.
    pub actual: Vec<String>,
    /// Those that the model gave it.
    pub predicted: Vec<String>,
    /// The model's probability for that answer.
    pub confidence: f32,
    /// How wrong that was.
    pub loss: f64,
}

impl Interpretation {
    /// `predictions` must be in the loader's listed order.
    pub(crate) fn new(loader: Loader, predictions: Predictions) -> Self {
        Self { loader, predictions }
    }

    /// The images.
    pub fn loader(&self) -> &Loader {
        &self.loader
    }

    /// The answers, for any [metric](crate::metrics) to measure.
    pub fn predictions(&self) -> &Predictions {
        &self.predictions
    }

    /// The same images, with the predictions [at a temperature](Predictions::at_temperature).
    #[track_caller]
    pub fn at_temperature(&self, temperature: f32) -> Self {
        Self::new(self.loader.clone(), self.predictions.at_temperature(temperature))
    }

    /// How often each class was taken for each.
    pub fn confusion_matrix(&self) -> ConfusionMatrix {
        ConfusionMatrix::new(&self.predictions, self.loader.classes())
    }

    /// The cells of that matrix which are not empty, row by row, with their images.
    pub fn confusions(&self) -> Vec<Confusion> {
        confusion::confusions(&self.predictions)
    }

    /// All mistakes, the worst first.
    pub fn mistakes(&self) -> Vec<Mistake> {
        let Self { loader, predictions } = self;
        let mistake = |item: usize| {
            let index = loader.indices()[item];
            Mistake {
                index,
                file: loader.item(index).name().to_owned(),
                actual: names(loader, predictions.actual(item)),
                predicted: names(loader, predictions.chosen(item)),
                confidence: predictions.confidence(item),
                loss: predictions.loss(item),
            }
        };
        let wrong = (0..predictions.items()).filter(|&item| !predictions.is_right(item));
        let mut mistakes: Vec<Mistake> = wrong.map(mistake).collect();
        mistakes.sort_by(|first, second| second.loss.total_cmp(&first.loss));
        mistakes
    }
}

fn names(loader: &Loader, classes: impl IntoIterator<Item = usize>) -> Vec<String> {
    classes.into_iter().map(|class| loader.classes()[class].clone()).collect()
}
