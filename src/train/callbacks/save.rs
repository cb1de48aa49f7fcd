//! Checkpoints at regular epochs.

use std::path::PathBuf;

use crate::Result;
use crate::train::{Callback, Checkpoint, Flow, Training, Validation};

/// Keeps the latest [`Checkpoint`] in one file.
#[derive(Clone, Debug)]
pub struct SaveCheckpoints {
    epochs: usize,
    path: PathBuf,
}

impl SaveCheckpoints {
    /// Replaces the file at `path` after every so many epochs.
    ///
    /// # Panics
    /// If `epochs` is 0.
    #[track_caller]
    pub fn every(epochs: usize, path: impl Into<PathBuf>) -> Self {
        assert!(epochs > 0, "checkpoints come every 1 or more epochs");
        Self { epochs, path: path.into() }
    }
}

impl Callback for SaveCheckpoints {
    fn after_epoch(&mut self, training: &mut Training, _: Option<&Validation>) -> Result<Flow> {
        if training.recorder.epochs.len().is_multiple_of(self.epochs) {
            Checkpoint::of(training).save(&self.path)?;
        }
        Ok(Flow::Continue)
    }
}
