//! What can go wrong, in one line that names the cause and the remedy.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// The result of anything that computes, or touches files or the network.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to train, load or save a model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A computation could not run.
    #[error(transparent)]
    Tensor(#[from] tapetum_tensor::Error),
    /// An optimizer was given gradients that belong to no parameter of the model.
    #[error(
        "no gradient matches a trainable parameter; compute the loss with this model, after its \
         last step and outside `no_grad`, and leave some of it unfrozen"
    )]
    NoGradient,
    /// A setting is out of range, or does not fit the model.
    #[error("{0}")]
    Setting(String),
    /// Some weights do not have the names or shapes of the model's.
    #[error("the weights do not fit the model: {0}")]
    Mismatch(String),
    /// The operating system refused a read or a write.
    #[error("{}: {cause}; check the path, its permissions and the free space", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the operating system said.
        cause: io::Error,
    },
    /// A file is damaged, of another kind, or too new.
    #[error("{}: {message}", path.display())]
    File {
        /// The file, or a description of bytes that had none.
        path: PathBuf,
        /// The cause and the remedy.
        message: String,
    },
    /// A name stands for no architecture, or for one that is not implemented.
    #[error("{0}")]
    Architecture(String),
    /// Pretrained weights could not be fetched.
    #[error("{repository}: {message}")]
    Hub {
        /// The model's hub id.
        repository: String,
        /// The cause and the remedy.
        message: String,
    },
    /// A function cannot be stored as a graph.
    #[error("the model cannot be stored: {0}")]
    Trace(String),
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::Io { path: path.into(), cause }
    }

    /// `message` may quote the file, so it is kept to one line here.
    pub(crate) fn file(path: &Path, message: impl Display) -> Self {
        Self::File { path: path.into(), message: message.to_string().replace(char::is_control, " ") }
    }

    pub(crate) fn damaged(path: &Path, cause: impl Display) -> Self {
        Self::file(path, format!("the file is damaged ({cause}); delete it, and fetch or save it again"))
    }
}
