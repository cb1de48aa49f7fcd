//! `tapetum evaluate`.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use clap::Args;
use tapetum::data::{Problem, cache_folder};
use tapetum::progress::note;
use tapetum::recipes::RunFolder;
use tapetum::{Result, recipes};

use crate::flags::{DeviceFlags, SourceFlags, command, values};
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
            None => self
                .usual_folder()
                .map_err(|cause| note(format_args!("no report: {}", one_line(&cause))))
                .ok(),
        };
        let out = out.map(|out| out.command(command::repeatable()));
        let block = self.source.block().batch_size(self.batch_size.get());
        let summary = recipes::evaluate(&self.model, block, out.as_ref())?;
        Problem::summarise(&summary.problems, EXAMPLES).into_iter().for_each(note);
        self.format.print(&summary)
    }

    /// Under the working folder, unless that is part of the data.
    fn usual_folder(&self) -> Result<RunFolder> {
        let [here, data] = [Path::new("."), &self.source.data].map(|path| path.canonicalize().ok());
        let is_in_data = here.zip(data).is_some_and(|(here, data)| here.starts_with(data));
        let parent = if is_in_data { cache_folder() } else { PathBuf::new() };
        RunFolder::numbered(&parent.join("runs/evaluate").to_string_lossy())
    }
}
