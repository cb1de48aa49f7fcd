//! Tensors on disk. `docs/model-file.md` describes the format.

mod atomic;
mod container;
mod elements;
#[cfg(feature = "pth")]
mod pth;

use std::fs::File;
use std::io::Write;
use std::path::Path;

pub(crate) use atomic::write_atomically;
pub use container::FORMAT_VERSION;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::nn::Weights;
use crate::{Error, Result};

/// All that one file holds.
#[derive(Clone, Debug)]
pub(crate) struct Contents {
    pub tensors: Weights,
    pub graph: Option<Box<RawValue>>,
    pub metadata: Option<Box<RawValue>>,
}

impl Contents {
    pub fn read(path: &Path) -> Result<Self> {
        if !is_pickle(path) {
            return Self::from_reader(path, File::open(path).map_err(Error::io(path))?);
        }
        #[cfg(feature = "pth")]
        return Ok(Self { tensors: pth::read(path)?, graph: None, metadata: None });
        #[cfg(not(feature = "pth"))]
        Err(Error::file(path, "this build does not read PyTorch's files; enable the feature `pth`"))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        if is_pickle(path) {
            return Err(Error::file(path, "that extension stands for PyTorch's format; use `.safetensors`"));
        }
        write_whole(path, &self.to_bytes()?)
    }
}

/// Writes a file. After a crash, `path` holds the whole of the old one or the whole of the new.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    // The new file is renamed over the old, which must not happen to a device or a pipe.
    if path.exists() && !path.is_file() {
        return Err(Error::file(path, "it is not a plain file; give the name of one"));
    }
    write_atomically(path, |file| file.write_all(bytes).map_err(Error::io(path)))
}

fn is_pickle(path: &Path) -> bool {
    matches!(path.extension().and_then(|extension| extension.to_str()), Some("pth" | "pt" | "bin"))
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<Box<RawValue>> {
    serde_json::value::to_raw_value(value)
        .map_err(|cause| Error::Setting(format!("the metadata cannot be written as JSON: {cause}")))
}

pub(crate) fn parse_metadata<T: DeserializeOwned>(path: &Path, metadata: Option<&RawValue>) -> Result<T> {
    serde_json::from_str(metadata.unwrap_or(RawValue::NULL).get()).map_err(|cause| {
        Error::file(path, format!("it was saved for another purpose, or by another program ({cause})"))
    })
}
