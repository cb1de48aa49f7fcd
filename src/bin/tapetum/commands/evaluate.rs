//! `tapetum evaluate`.

use std::num::NonZero;
use std::path::PathBuf;

use clap::Args;
use tapetum::data::Problem;
use tapetum::progress::note;
use tapetum::{Result, recipes};

use crate::flags::{DeviceFlags, SourceFlags, values};
use crate::output::Format;

/// The examples shown of each kind of problem in the data.
const EXAMPLES: usize = 3;

#[derive(Args)]
pub struct Evaluate {
    /// A run folder, or its model.safetensors
    model: PathBuf,
    /// Images in a batch
    #[arg(long, value_name = "N", default_value = "64", value_parser = values::count)]
    batch_size: NonZero<usize>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Evaluate {
    pub fn run(self) -> Result<()> {
        self.device.start()?;
        let summary = recipes::evaluate(&self.model, self.source.block().batch_size(self.batch_size.get()))?;
        Problem::summarise(&summary.problems, EXAMPLES).into_iter().for_each(note);
        self.format.print(&summary)
    }
}
