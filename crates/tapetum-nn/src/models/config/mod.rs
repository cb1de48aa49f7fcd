//! The files that describe published weights.

mod settings;
mod timm;
mod transformers;

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};
pub(super) use transformers::{UNUSED_WEIGHTS, read_preprocessor};

use super::Architecture;
use crate::{Error, Result};

/// Larger counts are mistakes, and could overflow a shape.
const MOST_CLASSES: usize = 1 << 24;
const MOST_CHANNELS: usize = 1 << 10;
const MOST_FEATURES: usize = 1 << 14;
const MOST_BLOCKS: usize = 1 << 8;
const LONGEST_PATCH: usize = 1 << 8;
const LONGEST_SIDE: usize = 1 << 14;

/// What a `config.json` says.
pub(super) struct Config {
    pub architecture: Architecture,
    pub channels: usize,
    /// Zero if the weights have no classifier.
    pub classes: usize,
    /// transformers keeps these in a [file of their own](read_preprocessor).
    pub inputs: Option<Inputs>,
}

/// What the weights were trained on, and under which terms.
#[derive(Deserialize)]
pub(super) struct Inputs {
    /// Channels, height and width.
    pub input_size: [usize; 3],
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
    pub license: Option<String>,
}

impl Inputs {
    fn checked(self, path: &Path) -> Result<Self> {
        let [channels, height, width] = self.input_size;
        let sized = (1..=MOST_CHANNELS).contains(&channels)
            && [height, width].iter().all(|side| (1..=LONGEST_SIDE).contains(side));
        let complete = self.mean.len() == channels && self.std.len() == channels;
        if sized && complete && self.std.iter().all(|&deviation| deviation > 0.0 && deviation.is_finite()) {
            return Ok(self);
        }
        Err(Error::damaged(path, "it needs sizes in range, and a mean and a deviation for each channel"))
    }
}

/// Reads the file, and refuses any network but those that are implemented exactly.
pub(super) fn read(path: &Path, origin: &str) -> Result<Config> {
    let json = read_object(path)?;
    match ["architecture", "model_type"].map(|key| json.get(key).and_then(Value::as_str).map(str::to_owned)) {
        [Some(name), _] => timm::read(&name, json, path, origin),
        [_, Some(kind)] => transformers::read(&kind, json, origin),
        _ => Err(Error::file(path, "it names no architecture; give a model that timm or transformers saved")),
    }
}

fn read_object(path: &Path) -> Result<Map<String, Value>> {
    serde_json::from_slice(&fs::read(path).map_err(Error::io(path))?)
        .map_err(|cause| Error::damaged(path, cause))
}

fn not_implemented(origin: &str, what: &str) -> Error {
    let known = Architecture::list();
    Error::Architecture(format!("{origin} is {what}, which is not implemented; choose from {known}"))
}
