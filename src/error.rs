//! What can go wrong, in one line that names the cause and the remedy.

use std::io;
use std::path::{Path, PathBuf};

/// The result of anything that computes, or touches files or the network.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any failure. The errors of the layers below convert into it, so `?` works throughout.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A computation could not run.
    #[error(transparent)]
    Tensor(#[from] tapetum_tensor::Error),
    /// Data could not be found, read or prepared.
    #[error(transparent)]
    Data(#[from] tapetum_data::Error),
    /// A model could not be fetched, stepped, loaded or saved.
    #[error(transparent)]
    Model(#[from] tapetum_nn::Error),
    /// The loss stopped being a finite number.
    #[error("the loss became {loss} in epoch {epoch}, so training stopped; try a lower learning rate")]
    Diverged {
        /// NaN or an infinity.
        loss: f64,
        /// The epoch, counted from 1.
        epoch: usize,
    },
    /// The loss stayed finite, but grew so large that the model's answers mean nothing.
    #[error(
        "the weights have run away, so the model is of no use and is not saved; try a lower learning rate"
    )]
    RanAway,
    /// A fit was asked to stop, and has written a checkpoint.
    #[error("training was stopped, and a checkpoint is saved; give the same settings to go on (--resume)")]
    Interrupted,
    /// A model's weights or outputs are not all finite numbers.
    #[error(
        "the model's {0} hold NaN or infinity, so it is of no use; train it again at a lower learning rate"
    )]
    NotFinite(&'static str),
    /// Something needs a validation set, and the data has none.
    #[error("there is no validation set to score; hold some of the data out")]
    NoValidationSet,
    /// The operating system refused a read or a write.
    #[error("{}: {cause}; check the path, its permissions and the free space", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the operating system said.
        cause: io::Error,
    },
    /// A file or folder is not what it should be.
    #[error("{}: {message}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// The cause and the remedy.
        message: String,
    },
    /// A setting is out of range, or does not fit the data or the model.
    #[error("{0}")]
    Setting(String),
    /// A failure in your own callback or batches.
    #[error(transparent)]
    Other(#[from] Box<dyn std::error::Error + Send + Sync>),
}

/// The message, since this is what a `main` that returns an error prints.
impl std::fmt::Debug for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        std::fmt::Display::fmt(self, formatter)
    }
}

impl Error {
    /// For `map_err`: attaches `path` to an I/O error.
    pub fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::Io { path: path.into(), cause }
    }

    pub(crate) fn file(path: &Path, message: impl Into<String>) -> Self {
        Self::File { path: path.into(), message: message.into() }
    }
}

/// Refuses a setting unless `holds`.
pub(crate) fn require(holds: bool, message: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Setting(message())) }
}
