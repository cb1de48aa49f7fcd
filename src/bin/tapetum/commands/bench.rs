//! `tapetum bench`.

use std::fmt;
use std::num::NonZero;

use clap::{Args, ValueEnum};
use serde::Serialize;
use tapetum::Result;
use tapetum::data::Size;
use tapetum::models::Architecture;
use tapetum::nn::Mode;
use tapetum::recipes::Benchmark;

use crate::flags::{DeviceFlags, ProfileFlag, values};
use crate::output::Format;

#[derive(Args)]
pub struct Bench {
    /// A short name, such as resnet18
    #[arg(long, value_name = "NAME", default_value = "resnet34")]
    arch: String,
    /// The step to time
    #[arg(long, default_value = "train")]
    mode: Step,
    /// Images in the batch
    #[arg(long, value_name = "N", default_value = "64", value_parser = values::count)]
    batch_size: NonZero<usize>,
    /// The images' size
    #[arg(long, value_name = "PX|WxH", default_value = "224", value_parser = values::size)]
    size: Size,
    /// Steps to take the median of, after two that warm up
    #[arg(long, value_name = "N", default_value = "5", value_parser = values::count)]
    steps: NonZero<usize>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    device: DeviceFlags,
    #[command(flatten)]
    profile: ProfileFlag,
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Step {
    Train,
    Predict,
}

#[derive(Serialize)]
struct Timing {
    images_per_second: f64,
    arch: &'static str,
    mode: Step,
    batch_size: usize,
    size: Size,
    steps: NonZero<usize>,
    device: String,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let device = self.device.start()?.to_string();
        let (architecture, batch_size) = (Architecture::named(&self.arch)?, self.batch_size.get());
        let Self { mode, size, steps, .. } = self;
        let module_mode = match mode {
            Step::Train => Mode::Train,
            Step::Predict => Mode::Eval,
        };
        let mut benchmark = Benchmark::new(architecture, module_mode, batch_size, size)?;
        let images_per_second = self.profile.around(|| benchmark.images_per_second(steps))?;
        self.format.print(&Timing {
            images_per_second,
            arch: architecture.name(),
            mode,
            batch_size,
            size,
            steps,
            device,
        })
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { images_per_second, arch, mode, batch_size, size, device, .. } = self;
        let verb = match mode {
            Step::Train => "trains on",
            Step::Predict => "predicts",
        };
        write!(
            out,
            "{arch} {verb} {images_per_second:.1} images/s in batches of {batch_size} at {size} on {device}"
        )
    }
}
