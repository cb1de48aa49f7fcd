//! The settings of a training run.

use std::num::NonZero;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::{Augment, Size};
use crate::error::require;
use crate::models::Architecture;

/// Below this many pixels a side, the networks have nothing left to pool.
pub const SMALLEST_SIDE: usize = 8;

/// How the peak learning rate is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LearningRate {
    /// The architecture's own, for [fine-tuning](Architecture::fine_tuning_rate) or [not](Architecture::scratch_rate).
    #[default]
    Usual,
    /// The [valley](crate::train::RateSweep::valley) of the rate finder's curve.
    Auto,
    /// This one.
    Fixed(f64),
}

/// A way to blend training images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mix {
    /// [`MixUp`](crate::train::MixUp).
    MixUp,
    /// [`CutMix`](crate::train::CutMix).
    CutMix,
}

/// How to get from data to a model. The default is fastai's fine-tuning of a ResNet-34.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    /// A short name, a hub id or a folder.
    pub architecture: String,
    /// Whether to start from random weights. An architecture that has no pretrained ones always does.
    pub from_scratch: bool,
    /// Whether to fine-tune even on [images that the weights have seen](crate::data::DataLoaders::is_scored_on_imagenet),
    /// whose score says nothing about new ones. By default that is refused.
    pub allow_seen_images: bool,
    /// In fine-tuning, the epochs after the frozen one: by default 3. From scratch, all of them: by default 20.
    /// On little data the default grows, to make 60 steps.
    pub epochs: Option<usize>,
    /// By default 64 or, with under 512 training images, an eighth of them but at least 8.
    pub batch_size: Option<usize>,
    /// The peak learning rate.
    pub rate: LearningRate,
    /// By default the size that the weights were trained at or, from scratch, the data's own up to 224.
    pub size: Option<Size>,
    /// The random changes to training images.
    pub augment: Augment,
    /// Whether each class is drawn equally often. By default it is if the block says so, or if the largest
    /// class has five times the images of the smallest.
    pub balanced: Option<bool>,
    /// What stands between the classes of a label, which makes the data multi-label.
    pub label_separator: Option<char>,
    /// The share of each target that is spread over all classes.
    pub label_smoothing: f32,
    /// Whether and how training images are blended.
    pub mix: Option<Mix>,
    /// The largest norm of the gradients.
    pub clip: Option<f64>,
    /// The batches in each step.
    pub accumulate: NonZero<usize>,
    /// The decay of a [moving average](crate::train::Ema) of the weights, which becomes the model.
    pub ema: Option<f64>,
    /// Whether the best epoch becomes the model. It is chosen on a tenth of the training images, which are
    /// set aside, so that the validation score stays honest.
    pub keep_best: bool,
    /// Stops after this many epochs without a gain. It implies `keep_best`.
    pub patience: Option<NonZero<usize>>,
    /// Decides the split, the order, the augmentation and the initial weights.
    pub seed: u64,
    /// Whether to print nothing.
    #[serde(skip)]
    pub quiet: bool,
}

impl Default for Recipe {
    fn default() -> Self {
        Self {
            architecture: "resnet34".into(),
            from_scratch: false,
            allow_seen_images: false,
            epochs: None,
            batch_size: None,
            rate: LearningRate::Usual,
            size: None,
            augment: Augment::standard().min_scale(0.75),
            balanced: None,
            label_separator: None,
            label_smoothing: 0.0,
            mix: None,
            clip: None,
            accumulate: NonZero::<usize>::MIN,
            ema: None,
            keep_best: false,
            patience: None,
            seed: 0,
            quiet: false,
        }
    }
}

impl Recipe {
    /// Whether training starts from random weights.
    pub fn is_from_scratch(&self) -> bool {
        let has_no_weights =
            |own: &Architecture| own.name() == self.architecture && own.default_weights().is_none();
        self.from_scratch || Architecture::ALL.iter().any(has_no_weights)
    }

    /// Refuses settings that are out of range, before any time is spent.
    pub(super) fn check(&self) -> Result<()> {
        self.size.map_or(Ok(()), check_size)?;
        for (name, share) in
            [("label smoothing", self.label_smoothing.into()), ("the EMA's decay", self.ema.unwrap_or(0.0))]
        {
            require((0.0..1.0).contains(&share), || {
                format!("{name} cannot be {share}; give a number from 0 to under 1")
            })?;
        }
        require(self.epochs != Some(0) || !self.is_from_scratch(), || {
            "random weights learn nothing in 0 epochs; give 1 or more".into()
        })
    }
}

pub(super) fn check_size(size: Size) -> Result<()> {
    require(size.width.min(size.height) >= SMALLEST_SIDE, || {
        format!("images of {size} are too small for the network; give a size of {SMALLEST_SIDE} or more")
    })
}
