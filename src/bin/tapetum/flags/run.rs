//! Where a run goes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use tapetum::Result;
use tapetum::data::cache_folder;
use tapetum::recipes::RunFolder;

use super::values;

#[derive(Args)]
pub struct RunFlags {
    /// The folder for the model and its records [default: a new one under runs/]
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// Replace an earlier run in that folder, once this one has finished
    #[arg(long, requires = "out")]
    overwrite: bool,
    /// Go on with the run in that folder, or the latest under runs/; give the same data and settings
    #[arg(long, conflicts_with = "overwrite")]
    resume: bool,
    /// The most training that a crash can cost, such as 30s or 10m [default: 3m]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    checkpoint_every: Option<Duration>,
    /// Log events for TensorBoard to RUN/tensorboard
    #[arg(long)]
    tensorboard: bool,
}

impl RunFlags {
    pub fn claim(&self, command: &str, data: Option<&Path>) -> Result<RunFolder> {
        let run = match &self.out {
            Some(path) if self.resume => RunFolder::resume(path),
            Some(path) if self.overwrite => RunFolder::overwrite(path),
            Some(path) => RunFolder::create(path),
            None if self.resume => RunFolder::resume_numbered(&usual_folder(command, data)),
            None => RunFolder::numbered(&usual_folder(command, data)),
        };
        let run = run?.stop_on_signals().tensorboard(self.tensorboard).command(super::command::repeatable());
        Ok(self.checkpoint_every.into_iter().fold(run, RunFolder::checkpoint_interval))
    }
}

/// Where a command's folders go by default: under the working folder, unless that is part of the data.
pub fn usual_folder(command: &str, data: Option<&Path>) -> String {
    let [here, data] = [Some(Path::new(".")), data].map(|path| path?.canonicalize().ok());
    let is_in_data = here.zip(data).is_some_and(|(here, data)| here.starts_with(data));
    let parent = if is_in_data { cache_folder() } else { PathBuf::new() };
    parent.join("runs").join(command).to_string_lossy().into()
}
