//! Reports from the slow steps, for a progress bar.

use std::fmt;
use std::sync::Arc;

/// A slow step of loading data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Counted in bytes.
    Downloading,
    /// Counted in files.
    Unpacking,
    /// Counted in images.
    Reading,
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Downloading => "downloading",
            Self::Unpacking => "unpacking",
            Self::Reading => "reading images",
        })
    }
}

/// How far a slow step has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// The step.
    pub stage: Stage,
    /// How much is done, in the stage's unit.
    pub done: u64,
    /// How much there is, if that is known.
    pub total: Option<u64>,
}

/// Whoever wants to hear of progress.
#[derive(Clone, Default)]
pub(crate) struct Listener(pub Option<Arc<dyn Fn(Progress) + Send + Sync>>);

impl Listener {
    pub fn tell(&self, stage: Stage, done: u64, total: Option<u64>) {
        if let Some(listener) = &self.0 {
            listener(Progress { stage, done, total });
        }
    }
}
