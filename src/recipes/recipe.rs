//! The settings of a training run.

use std::num::NonZero;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::{Augment, Size};
use crate::error::require;
use crate::models::Architecture;

/// Below this many pixels a side, the networks have nothing left to pool.
pub const SMALLEST_SIDE: usize = 8;

/// The default weights. Their licence, Apache 2.0, allows commercial use.
const BACKBONE: &str = "dinov2_small";

/// The default from scratch, since a transformer learns little from few images.
const SCRATCH_NETWORK: &str = "resnet34";

/// The ways to a model. [`Recipe::method`] says which one a recipe takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// One pass of a frozen backbone and a linear head on its features; then fine-tuning, if that pays.
    HeadFirst,
    /// fastai's [`fine_tune`](crate::Learner::fine_tune): one frozen epoch, and then everything.
    FineTune,
    /// One cycle from random weights.
    FromScratch,
}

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

/// How to get from data to a model. The default is [`Method::HeadFirst`] with DINOv2-S.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    /// A short name, a hub id or a folder. By default `dinov2_small` or, from scratch, `resnet34`.
    pub architecture: Option<String>,
    /// Whether to start from random weights. An architecture that has no pretrained ones always does.
    pub from_scratch: bool,
    /// Whether to fine-tune even on [images that the weights have seen](crate::data::DataLoaders::is_scored_on_imagenet),
    /// whose score says nothing about new ones. By default that is refused.
    pub allow_seen_images: bool,
    /// Whether to stop at the head, and leave the backbone as it is.
    pub head_only: bool,
    /// The epochs in which everything trains. By default they follow from the amount of data.
    pub epochs: Option<usize>,
    /// The wall time that the schedule is fitted into, loading and scoring included.
    #[serde(with = "seconds")]
    pub time: Option<Duration>,
    /// By default 64, or 32 head first. With few training images, an eighth of them but at least 8.
    pub batch_size: Option<usize>,
    /// The peak learning rate.
    pub rate: LearningRate,
    /// By default the size that the weights were trained at or, from scratch, the data's own up to 224. Head first, it
    /// takes the images' shape, and small ones are enlarged at most six times.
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
            architecture: None,
            from_scratch: false,
            allow_seen_images: false,
            head_only: false,
            epochs: None,
            time: None,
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
    /// The architecture that it names, or else the default one.
    pub fn architecture(&self) -> &str {
        self.architecture.as_deref().unwrap_or(if self.from_scratch { SCRATCH_NETWORK } else { BACKBONE })
    }

    /// Pretrained weights go head first, unless the recipe names both an architecture and its epochs, or has its rate
    /// searched for.
    pub fn method(&self) -> Method {
        let has_no_weights =
            |own: &Architecture| own.name() == self.architecture() && own.default_weights().is_none();
        if self.from_scratch || Architecture::ALL.iter().any(has_no_weights) {
            Method::FromScratch
        } else if self.architecture.is_some() && self.epochs.is_some() || self.rate == LearningRate::Auto {
            Method::FineTune
        } else {
            Method::HeadFirst
        }
    }

    /// Whether the best epoch becomes the model.
    pub(super) fn keeps_best_epoch(&self) -> bool {
        self.keep_best || self.patience.is_some()
    }

    pub(super) fn separator(&self) -> char {
        self.label_separator.unwrap_or(';')
    }

    #[cfg_attr(not(feature = "progress"), expect(unused_variables))]
    pub(super) fn note(&self, line: String) {
        #[cfg(feature = "progress")]
        if !self.quiet {
            crate::progress::note(line);
        }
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
        require(!self.head_only || self.method() == Method::HeadFirst && self.epochs.is_none(), || {
            "a head alone (--head-only) needs pretrained weights, and has no epochs or rate to search for; leave one out"
                .into()
        })?;
        require(self.epochs != Some(0) || self.method() != Method::FromScratch, || {
            "random weights learn nothing in 0 epochs; give 1 or more".into()
        })
    }
}

pub(super) fn check_size(size: Size) -> Result<()> {
    require(size.width.min(size.height) >= SMALLEST_SIDE, || {
        format!("images of {size} are too small for the network; give a size of {SMALLEST_SIDE} or more")
    })
}

/// A time as a plain number, which people can read in a summary or a refusal.
mod seconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    pub fn serialize<To: Serializer>(time: &Option<Duration>, to: To) -> Result<To::Ok, To::Error> {
        time.map(|time| time.as_secs_f64()).serialize(to)
    }

    pub fn deserialize<'de, From: Deserializer<'de>>(from: From) -> Result<Option<Duration>, From::Error> {
        Option::deserialize(from)?.map(Duration::try_from_secs_f64).transpose().map_err(de::Error::custom)
    }
}
