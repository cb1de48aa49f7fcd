//! What a model file says about its model.

use serde::{Deserialize, Serialize};

use crate::data::{Classes, Flip, LabelKind, Normalization, Preprocess, TrainingData};
use crate::error::require;
use crate::{Result, Tensor};

/// What a model takes and gives. A model file stores it as its metadata.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Description {
    /// The class of each output.
    pub classes: Classes,
    /// How an image is brought to the model's size.
    pub preprocess: Preprocess,
    /// How its pixels become the module's input. The stored graph includes this step.
    pub normalization: Normalization,
    /// Whether an image may have any number of classes.
    pub is_multi_label: bool,
    /// What stands between the classes of a multi-label answer. By default `;`.
    pub label_separator: char,
    /// The hub id or folder of the weights that training started from, if that is known.
    pub pretrained_from: Option<String>,
    /// A digest of the images that a recipe trained it on, which ties it to its run's `split.csv`.
    pub training_set: Option<String>,
    /// Logits are divided by this before they become probabilities. Above 1 it makes the model less sure, and
    /// it never changes a label. The stored graph does not include this step.
    #[serde(default = "uncalibrated")]
    pub temperature: f32,
    /// The mirror images that it trained on, which are those that test-time augmentation may use.
    #[serde(default = "unflipped")]
    pub flip: Flip,
}

fn uncalibrated() -> f32 {
    1.0
}

fn unflipped() -> Flip {
    Flip::None
}

impl Description {
    /// The description of a single-label model.
    pub fn new(classes: Classes, preprocess: Preprocess, normalization: Normalization) -> Self {
        Self {
            classes,
            preprocess,
            normalization,
            is_multi_label: false,
            label_separator: ';',
            pretrained_from: None,
            training_set: None,
            temperature: uncalibrated(),
            flip: unflipped(),
        }
    }

    /// The description of a model that trains on `data`, which must be images.
    pub fn of(data: &TrainingData) -> Result<Self> {
        let (loaders, normalization) = data.image_source()?;
        let single = Self::new(loaders.classes().clone(), *loaders.preprocess(), normalization.clone());
        Ok(Self { is_multi_label: loaders.is_multi_label(), flip: loaders.train.augment().flips(), ..single })
    }

    /// The probabilities that `[images, classes]` logits stand for, at this temperature.
    pub fn probabilities(&self, logits: &Tensor) -> Tensor {
        self.label_kind().probabilities(&(logits / self.temperature))
    }

    pub(super) fn check(&self) -> Result<()> {
        let temperature = self.temperature;
        require(temperature.is_normal() && temperature > 0.0, || {
            format!("the temperature cannot be {temperature}; give a number above 0")
        })
    }

    pub(super) fn label_kind(&self) -> LabelKind {
        LabelKind { classes: self.classes.len(), is_multi_label: self.is_multi_label }
    }
}
