//! `tapetum train`.

use std::num::NonZero;
use std::time::Duration;

use clap::{Args, ValueEnum};
use tapetum::Result;
use tapetum::data::{Augment, CacheBudget, Flip, KnownData, Policy};
use tapetum::recipes::{LearningRate, Mix, Recipe};

use crate::flags::{DeviceFlags, ProfileFlag, RunFlags, TrainingDataFlags, values};
use crate::output::Format;

#[derive(Args)]
pub struct Train {
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    training: TrainingFlags,
    #[command(flatten)]
    data: TrainingDataFlags,
    #[command(flatten)]
    device: DeviceFlags,
    #[command(flatten)]
    profile: ProfileFlag,
}

#[derive(Args)]
#[command(next_help_heading = "Training")]
struct TrainingFlags {
    /// A name that `tapetum models` lists, a hub id or a folder [default: dinov2_small; from scratch resnet34]
    #[arg(long, value_name = "NAME")]
    arch: Option<String>,
    /// Start from random weights
    #[arg(long)]
    from_scratch: bool,
    /// Fit a head on the frozen backbone, and leave fine-tuning out
    #[arg(long, conflicts_with_all = ["from_scratch", "epochs", "lr", "mixup", "cutmix", "clip", "ema", "keep_best", "patience"])]
    head_only: bool,
    /// Fit the whole run into this time, such as 90s, 10m or 2h
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    time: Option<Duration>,
    /// Epochs in which everything trains; with --arch they follow one frozen epoch [default: by the amount of data]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    epochs: Option<usize>,
    /// Images in a batch [default: 32, or 64 from scratch or with --arch and --epochs; fewer on little data]
    #[arg(long, value_name = "N", value_parser = values::training_batch)]
    batch_size: Option<usize>,
    /// The peak learning rate, or `auto` to search for one [default: the architecture's own]
    #[arg(long, value_name = "X|auto", value_parser = values::rate, allow_hyphen_values = true)]
    lr: Option<LearningRate>,
    /// The random changes to training images
    #[arg(long, value_name = "KIND", default_value = "standard")]
    augment: Changes,
    /// The mirror images to train on [default: horizontal, unless --augment is none]
    #[arg(long, value_name = "none|horizontal|all")]
    flip: Option<Flip>,
    /// Blend each training image with another
    #[arg(long, conflicts_with = "cutmix")]
    mixup: bool,
    /// Paste a box from another image into each training image
    #[arg(long)]
    cutmix: bool,
    /// Draw each class equally often [default: if one class has five times the images of another]
    #[arg(long)]
    balanced: bool,
    /// Draw each image once an epoch, however uneven the classes are
    #[arg(long, conflicts_with = "balanced")]
    unbalanced: bool,
    /// Spread this share of each target over all classes
    #[arg(long, value_name = "X", value_parser = values::share, conflicts_with = "label_separator")]
    label_smoothing: Option<f64>,
    /// Scale the gradients down to at most this norm
    #[arg(long, value_name = "X", value_parser = values::positive)]
    clip: Option<f64>,
    /// Step once for every N batches
    #[arg(long, value_name = "N", default_value = "1", value_parser = values::count)]
    accumulate: NonZero<usize>,
    /// End with a moving average of the weights, with this decay, such as 0.99
    #[arg(long, value_name = "X", value_parser = values::share)]
    ema: Option<f64>,
    /// End with the best epoch, chosen on a tenth of the training images that is set aside
    #[arg(long)]
    keep_best: bool,
    /// Stop after N epochs without a gain, and keep the best
    #[arg(long, value_name = "N", value_parser = values::count)]
    patience: Option<NonZero<usize>>,
    /// Memory for decoded images; the rest go to disk [default: 2048, or a quarter of what there is]
    #[arg(long, value_name = "MIB")]
    cache_memory: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Changes {
    /// Crop, rotation, zoom, warp and lighting, for photos
    Standard,
    /// A move of up to 3 pixels, for small images
    Shift,
    /// A crop and TrivialAugment
    Trivial,
    /// A crop and AutoAugment's policy for CIFAR-10
    Cifar10,
    /// A crop and AutoAugment's policy for ImageNet
    Imagenet,
    /// Training sees what validation would
    None,
}

impl Train {
    pub fn run(self) -> Result<()> {
        self.device.start()?;
        let (run, recipe) = (self.run.claim("train", Some(&self.data.source.data))?, self.recipe());
        let usual = CacheBudget::default();
        let memory = self.training.cache_memory.map_or(usual.memory, |mebibytes| u64::from(mebibytes) << 20);
        let block = self.data.block().cache(CacheBudget { memory, ..usual });
        self.format.print(&self.profile.around(|| recipe.train(block, &run))?)
    }

    fn recipe(&self) -> Recipe {
        let Self { training, data, .. } = self;
        let is_from_imagenet =
            KnownData::meant_by(&data.source.data).is_some_and(|known| known.overlaps_imagenet);
        Recipe {
            architecture: training.arch.clone(),
            from_scratch: training.from_scratch || is_from_imagenet && training.arch.is_none(),
            allow_seen_images: training.arch.is_some(),
            head_only: training.head_only,
            epochs: training.epochs,
            time: training.time,
            batch_size: training.batch_size,
            rate: training.lr.unwrap_or_default(),
            size: data.size,
            augment: training.augment(),
            balanced: (training.balanced || training.unbalanced).then_some(training.balanced),
            label_separator: data.label_separator,
            label_smoothing: training.label_smoothing.unwrap_or(0.0) as f32,
            mix: training.mixup.then_some(Mix::MixUp).or(training.cutmix.then_some(Mix::CutMix)),
            clip: training.clip,
            accumulate: training.accumulate,
            ema: training.ema,
            keep_best: training.keep_best,
            patience: training.patience,
            seed: data.seed,
            quiet: false,
        }
    }
}

impl TrainingFlags {
    fn augment(&self) -> Augment {
        let crop = Augment::none().min_scale(0.75);
        let augment = match self.augment {
            Changes::Standard => Recipe::default().augment,
            Changes::Shift => Augment::pad_crop(3),
            Changes::Trivial => crop.policy(Policy::Trivial),
            Changes::Cifar10 => crop.policy(Policy::Cifar10),
            Changes::Imagenet => crop.policy(Policy::ImageNet),
            Changes::None => Augment::none(),
        };
        augment.flip(self.flip.unwrap_or(if self.augment == Changes::None {
            Flip::None
        } else {
            Flip::Horizontal
        }))
    }
}
