//! The `config.json` that timm publishes beside its weights.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::Architecture;
use crate::{Error, Result};

#[derive(Deserialize)]
pub(super) struct Config {
    /// Zero if the weights have no classifier.
    pub num_classes: usize,
    pub pretrained_cfg: Inputs,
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

/// Larger counts are mistakes, and could overflow a shape.
const LARGEST_COUNT: usize = 1 << 24;

/// Reads the file, and refuses any network but those that are implemented exactly.
pub(super) fn read(path: &Path, origin: &str) -> Result<(Architecture, Config)> {
    let json: Value = serde_json::from_slice(&fs::read(path).map_err(Error::io(path))?)
        .map_err(|cause| Error::damaged(path, cause))?;
    let refuse = |what: String| {
        let known = Architecture::list();
        Error::Architecture(format!("{origin} is {what}, which is not implemented; choose from {known}"))
    };
    let architecture = match (&json["architecture"], &json["model_type"]) {
        (Value::String(name), _) => {
            Architecture::exactly(name).ok_or_else(|| refuse(format!("a {name:?}")))?
        }
        (_, Value::String(kind)) => return Err(refuse(format!("a {kind:?} in the layout of transformers"))),
        _ => return Err(Error::file(path, "it names no architecture; give a model that timm saved")),
    };
    // These can change the function and leave every weight's name and shape as it was.
    let arguments = json["model_args"].as_object().into_iter().flatten();
    let pool = json.as_object().into_iter().flatten().filter(|(name, _)| *name == "global_pool");
    let harmless = |name: &str, value: &Value| match name {
        "global_pool" => value == "avg",
        _ => ["num_classes", "in_chans", "drop_rate", "drop_path_rate", "zero_init_last"].contains(&name),
    };
    if let Some((name, value)) = arguments.chain(pool).find(|(name, value)| !harmless(name, value)) {
        return Err(refuse(format!("a {architecture} with {name:?} set to {value}")));
    }

    let config = Config::deserialize(json).map_err(|cause| Error::damaged(path, cause))?;
    let Inputs { input_size, mean, std, .. } = &config.pretrained_cfg;
    let sized =
        input_size.iter().all(|size| (1..LARGEST_COUNT).contains(size)) && config.num_classes < LARGEST_COUNT;
    let complete = mean.len() == input_size[0] && std.len() == input_size[0];
    if !(sized && complete && std.iter().all(|&deviation| deviation > 0.0)) {
        return Err(Error::damaged(
            path,
            "it needs sizes in range, and a mean and a deviation for each channel",
        ));
    }
    Ok((architecture, config))
}
