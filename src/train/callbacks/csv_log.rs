//! The epochs as a table on disk.

use std::path::PathBuf;

use crate::train::{Callback, Flow, Training, Validation};
use crate::{Result, Team};

/// [Saves](crate::train::Recorder::save_csv) the table of all epochs so far, after each one.
#[derive(Clone, Debug)]
pub struct CsvLog(PathBuf);

impl CsvLog {
    /// A log at `path`, which replaces any file there.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }
}

impl Callback for CsvLog {
    // A path that cannot be written is found out before any time is spent.
    fn before_fit(&mut self, training: &mut Training) -> Result<()> {
        if Team::current().leads() { training.recorder.save_csv(&self.0) } else { Ok(()) }
    }

    fn after_epoch(&mut self, training: &mut Training, _: Option<&Validation>) -> Result<Flow> {
        self.before_fit(training).map(|()| Flow::Continue)
    }
}
