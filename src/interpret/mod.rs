//! Where a model fails.

mod confusion;
mod feature_map;
mod heat_map;

pub use confusion::ConfusionMatrix;
pub use heat_map::HeatMap;

use crate::data::Loader;
use crate::metrics::Predictions;

/// A model's predictions for a set, beside that set's images and class names.
#[derive(Clone, Debug)]
pub struct Interpretation {
    loader: Loader,
    predictions: Predictions,
}

/// An image that the model got wrong.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mistake {
    /// Its index, for [`Loader::item`] and [`Loader::image`].
    pub index: usize,
    /// Its class names.
    pub actual: Vec<String>,
    /// Those that the model gave it.
    pub predicted: Vec<String>,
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

    /// How often each class was taken for each.
    pub fn confusion_matrix(&self) -> ConfusionMatrix {
        ConfusionMatrix::new(&self.predictions, self.loader.classes())
    }

    /// All mistakes, the worst first.
    pub fn mistakes(&self) -> Vec<Mistake> {
        let Self { loader, predictions } = self;
        let names =
            |classes: Vec<usize>| classes.into_iter().map(|class| loader.classes()[class].clone()).collect();
        let mistake = |item: usize| Mistake {
            index: loader.indices()[item],
            actual: names(predictions.actual(item)),
            predicted: names(predictions.chosen(item)),
            loss: predictions.loss(item),
        };
        let wrong = (0..predictions.items()).filter(|&item| !predictions.is_right(item));
        let mut mistakes: Vec<Mistake> = wrong.map(mistake).collect();
        mistakes.sort_by(|first, second| second.loss.total_cmp(&first.loss));
        mistakes
    }
}
