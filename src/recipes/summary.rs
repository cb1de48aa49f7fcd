//! The figures that a run reports.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::resume::Inputs;
use super::{Method, Recipe};
use crate::data::Classes;
use crate::metrics::{Accuracy, BalancedAccuracy, F1, Metric, Predictions};

/// From this ratio of the largest class to the smallest on, accuracy alone would mislead.
const SKEW: usize = 3;

/// How a model does on one set. With no set, there are no items and no scores.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scores {
    /// The number of images.
    pub items: usize,
    /// [`Accuracy`].
    pub accuracy: Option<f64>,
    /// [`BalancedAccuracy`].
    pub balanced_accuracy: Option<f64>,
    /// [`F1`].
    pub f1: Option<f64>,
    /// The recall of each class that has images.
    pub recall: Vec<Option<f64>>,
    sizes: Vec<usize>,
    #[serde(skip)]
    is_skewed: bool,
    is_multi_label: bool,
}

impl Scores {
    /// Measures `predictions`.
    pub fn of(predictions: &Predictions) -> Self {
        let counts = predictions.class_counts();
        let sizes = || counts.iter().map(|class| class.actual).filter(|&size| size > 0);
        Self {
            items: predictions.items(),
            accuracy: Some(Accuracy.measure(predictions)),
            balanced_accuracy: Some(BalancedAccuracy.measure(predictions)),
            f1: Some(F1.measure(predictions)),
            recall: counts.iter().map(|class| (class.actual > 0).then(|| class.recall())).collect(),
            sizes: counts.iter().map(|class| class.actual).collect(),
            is_skewed: sizes().max() >= sizes().min().map(|least| SKEW * least),
            is_multi_label: predictions.is_multi_label(),
        }
    }

    /// One line or, for skewed classes, balanced accuracy first and then the recall of each class.
    pub(super) fn write(&self, out: &mut fmt::Formatter, images: &str, classes: &Classes) -> fmt::Result {
        let (Some(accuracy), Some(balanced), Some(f1)) = (self.accuracy, self.balanced_accuracy, self.f1)
        else {
            return write!(out, "no accuracy, since there are no {images}");
        };
        let items = self.items;
        if self.is_multi_label {
            return write!(out, "accuracy {accuracy:.4} (every label right), F1 {f1:.4} on {items} {images}");
        } else if !self.is_skewed {
            return write!(out, "accuracy {accuracy:.4} on {items} {images}");
        }
        write!(
            out,
            "balanced accuracy {balanced:.4}, accuracy {accuracy:.4} on {items} {images} of uneven classes"
        )?;
        for ((class, recall), size) in classes.iter().zip(&self.recall).zip(&self.sizes) {
            if let Some(recall) = recall {
                write!(out, "\n  recall {recall:.4}  {} ({size})", class.escape_debug())?;
            }
        }
        Ok(())
    }
}

/// What a training run did. It prints as a few lines, and serialises as the run's `summary.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TrainingSummary {
    /// The scores of the validation set.
    #[serde(flatten)]
    pub valid: Scores,
    /// Those of the test set, which is scored once, at the end.
    pub test: Option<Scores>,
    /// The class names.
    pub classes: Classes,
    /// The images that it was scored on.
    pub valid_items: usize,
    /// The images that it trained on.
    pub train_items: usize,
    /// The images and rows that could not be used.
    pub left_out: usize,
    /// Whether the pretrained weights had learned the scored images, so that the scores are too good.
    pub seen_in_pretraining: bool,
    /// The way that was taken.
    pub method: Method,
    /// Whether the model is a head on the unchanged backbone, since fine-tuning was left out or did not beat it.
    pub head_only: bool,
    /// The epochs that ran, a frozen one included.
    pub epochs: usize,
    /// The peak learning rate.
    pub rate: f64,
    /// The wall time, loading included.
    pub seconds: f64,
    /// The model file.
    #[serde(serialize_with = "lossy")]
    pub model: PathBuf,
    /// The settings.
    pub recipe: Recipe,
    /// Why there is no report, if it could not be written. The run is whole without one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report_error: Option<String>,
    pub(super) inputs: Inputs,
}

/// JSON cannot hold a name that is not Unicode, and that must not cost a finished run.
fn lossy<Serializer: serde::Serializer>(
    path: &std::path::Path,
    to: Serializer,
) -> Result<Serializer::Ok, Serializer::Error> {
    to.collect_str(&path.display())
}

impl fmt::Display for TrainingSummary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "saved {} after {:.1} s", self.model.display(), self.seconds)?;
        self.report_error.iter().try_for_each(|cause| writeln!(out, "no report: {cause}"))?;
        let seen =
            if self.seen_in_pretraining { " that the pretrained weights had already learned" } else { "" };
        self.valid.write(out, &format!("validation images{seen}"), &self.classes)?;
        if let Some(test) = &self.test {
            writeln!(out)?;
            test.write(out, &format!("test images{seen}"), &self.classes)?;
        }
        Ok(())
    }
}
