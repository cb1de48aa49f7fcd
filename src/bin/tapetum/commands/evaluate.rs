//! `tapetum evaluate`.

use std::num::NonZero;
use std::path::PathBuf;

use clap::Args;
use tapetum::data::Problem;
use tapetum::progress::note;
use tapetum::recipes::RunFolder;
use tapetum::{Result, recipes};

use crate::flags::{DeviceFlags, SourceFlags, command, usual_folder, values};
use crate::output::{Format, one_line};

/// The examples shown of each kind of problem in the data.
const EXAMPLES: usize = 3;

#[derive(Args)]
pub struct Evaluate {
    /// A run folder, or its model.safetensors
    model: PathBuf,
    /// A new folder for the report [default: one under runs/]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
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
        let out = match &self.out {
            Some(path) => Some(RunFolder::for_report(path)?),
            // The scores are worth having even where nothing can be written.
            None => RunFolder::numbered(&usual_folder("evaluate", Some(&self.source.data)))
                .map_err(|cause| note(format_args!("no report: {}", one_line(&cause))))
                .ok(),
        };
        let out = out.map(|out| out.command(command::repeatable()));
        let block = self.source.block().batch_size(self.batch_size.get());
        let summary = recipes::evaluate(&self.model, block, out.as_ref())?;
        Problem::summarise(&summary.problems, EXAMPLES).into_iter().for_each(note);
        self.format.print(&summary)
    }
}
