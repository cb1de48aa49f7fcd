//! `tapetum demo`.

use clap::Args;
use tapetum::Result;
use tapetum::data::{Augment, DataBlock, Flip, KnownData, Source};
use tapetum::progress::note;
use tapetum::recipes::{LearningRate, Recipe};

use crate::flags::{DeviceFlags, RunFlags};
use crate::output::Format;

/// One part of the embedded sample.
macro_rules! sample {
    ($part:literal) => {
        Source::idx(sample!($part, "images-idx3"), sample!($part, "labels-idx1"))
    };
    ($part:literal, $file:literal) => {
        include_bytes!(concat!("../../../../assets/fashion-mnist/", $part, "-", $file, "-ubyte.gz"))
    };
}

#[derive(Args)]
pub struct Demo {
    #[command(flatten)]
    run: RunFlags,
    /// Decides the order, the augmentation and the initial weights
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        self.device.start()?;
        let run = self.run.claim("demo", None)?;
        note("a sample of Fashion-MNIST, by Zalando Research (MIT licence)");
        let classes = KnownData::FASHION_MNIST.class_names.iter().copied();
        let source = sample!("train")?.with_valid(sample!("t10k")?).name_classes(classes)?;
        let recipe = Recipe {
            architecture: Some("small_resnet".into()),
            epochs: Some(4),
            rate: LearningRate::Fixed(4e-3),
            augment: Augment::none().flip(Flip::Horizontal),
            label_smoothing: 0.1,
            seed: self.seed,
            ..Recipe::default()
        };
        self.format.print(&recipe.train(DataBlock::new(source), &run)?)
    }
}
