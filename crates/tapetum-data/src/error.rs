//! What can go wrong, in one line that names the cause and the remedy.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use crate::{MAX_FILE_BYTES, MAX_PIXELS, Size};

/// The result of anything that touches the user's files or settings.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to find, read or prepare data.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused a read or a write.
    #[error("{}: {cause}; {}", path.display(), remedy(cause))]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the operating system said.
        cause: io::Error,
    },
    /// One image cannot be used.
    #[error("{name}: {fault}")]
    Image {
        /// The image's path, or its name if it has no file.
        name: String,
        /// What is wrong with it.
        fault: ImageFault,
    },
    /// A folder, table, archive or download does not hold usable data.
    #[error("{name}: {message}")]
    Data {
        /// The path or address.
        name: String,
        /// The cause and the remedy.
        message: String,
    },
    /// A setting is out of range, or contradicts another.
    #[error("{0}")]
    Setting(String),
    /// A [dry run](crate::DataBlock::dry_run) stopped.
    #[error("step \"{step}\" failed: {cause}")]
    Step {
        /// The step that failed.
        step: &'static str,
        /// Why it did.
        cause: Box<Error>,
    },
    /// A failure in the user's own [`Dataset`](crate::Dataset).
    #[error(transparent)]
    Other(#[from] Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// For `map_err`: attaches `path` to an I/O error.
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self + '_ {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    pub(crate) fn data(path: &Path, message: impl Into<String>) -> Self {
        Self::Data { name: path.display().to_string(), message: message.into() }
    }

    /// The message without the path in front, for a row that has a column for the path.
    pub fn reason(&self) -> String {
        match self {
            Self::Io { cause, .. } => format!("{cause}; {}", remedy(cause)),
            Self::Image { fault, .. } => fault.to_string(),
            Self::Data { message, .. } => message.clone(),
            Self::Setting(_) | Self::Step { .. } | Self::Other(_) => self.to_string(),
        }
    }
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => "check its permissions",
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "free some space on that disk",
        _ => "check the path",
    }
}

/// Why some bytes are not a usable image.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ImageFault {
    /// There are no bytes at all.
    #[error("the file is empty; replace or remove it")]
    Empty,
    /// The content is in no known image format.
    #[error("not a JPEG, PNG, WebP, GIF, BMP, TIFF or PNM image; replace or remove it")]
    NotAnImage,
    /// A known format, or a variant of one, that has no decoder here.
    #[error("{0} is not supported; convert it to JPEG or PNG")]
    Unsupported(String),
    /// The data stops before the last pixel.
    #[error("{0} ends early; replace or remove it")]
    Truncated(&'static str),
    /// The data contradicts its format.
    #[error("{format} is damaged ({detail}); replace or remove it")]
    Damaged {
        /// The format's name.
        format: &'static str,
        /// What the decoder said.
        detail: String,
    },
    /// The header declares more than [`MAX_PIXELS`].
    #[error("{0} is over the limit of {MAX_PIXELS} pixels; shrink it")]
    TooManyPixels(Size),
    /// The file is longer than [`MAX_FILE_BYTES`].
    #[error("the file is over the limit of {MAX_FILE_BYTES} bytes; shrink it")]
    TooManyBytes,
}

impl ImageFault {
    pub(crate) fn damaged(format: &'static str, detail: impl ToString) -> Self {
        // Decoders' messages may span lines.
        Self::Damaged { format, detail: detail.to_string().split_whitespace().collect::<Vec<_>>().join(" ") }
    }

    pub(crate) fn named(self, name: impl ToString) -> Error {
        Error::Image { name: name.to_string(), fault: self }
    }
}

/// Refuses a setting unless `holds`.
pub(crate) fn require(holds: bool, message: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Setting(message())) }
}

/// The one of `options` that displays as `text`, in any letter case.
pub(crate) fn choose<T: Display + Copy, const COUNT: usize>(
    text: &str,
    what: &str,
    options: [T; COUNT],
) -> Result<T> {
    let names = options.map(|option| option.to_string());
    let position = names.iter().position(|name| name.eq_ignore_ascii_case(text));
    let unknown = || Error::Setting(format!("{text:?} is not {what}; use one of {}", names.join(", ")));
    position.map(|position| options[position]).ok_or_else(unknown)
}
