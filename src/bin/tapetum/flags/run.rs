//! Where a run goes.

use std::path::PathBuf;

use clap::Args;
use tapetum::Result;
use tapetum::recipes::RunFolder;

#[derive(Args)]
pub struct RunFlags {
    /// The folder for the model and its records [default: a new one under runs/]
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// Replace an earlier run in that folder, once this one has finished
    #[arg(long, requires = "out")]
    overwrite: bool,
}

impl RunFlags {
    pub fn claim(&self, command: &str) -> Result<RunFolder> {
        match &self.out {
            Some(path) if self.overwrite => RunFolder::overwrite(path),
            Some(path) => RunFolder::create(path),
            None => RunFolder::numbered(&format!("runs/{command}")),
        }
    }
}
