//! Safetensors, with a version, a checksum and JSON in its metadata.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{SafeTensorError, SafeTensors};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::Xxh3;

use super::elements::{Decoder, encode};
use super::{Contents, to_json};
use crate::{Error, Result};

/// The newest version of the model file's format, which is the one that is written.
pub const FORMAT_VERSION: u32 = 1;

/// Everything goes under one key, since several would be written in a random order.
const KEY: &str = "tapetum";

/// The one field that every version of the format has.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    version: u32,
    checksum: String,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    metadata: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    graph: Option<&'a RawValue>,
}

type Views<'a> = BTreeMap<&'a str, TensorView<'a>>;

impl<'a> Envelope<'a> {
    fn parse(path: &Path, text: &'a str) -> Result<Self> {
        let damaged = |cause| Error::damaged(path, cause);
        match serde_json::from_str(text).map_err(damaged)? {
            Versioned { version: 1..=FORMAT_VERSION } => serde_json::from_str(text).map_err(damaged),
            Versioned { version } => Err(Error::file(
                path,
                format!(
                    "its format is version {version}, and this release reads version {FORMAT_VERSION}; upgrade Tapetum"
                ),
            )),
        }
    }

    /// Covers all that a reader uses, and nothing of the layout, which another tool may change.
    fn checksum_with(&self, views: &Views) -> String {
        let mut hasher = Xxh3::new();
        let mut add = |bytes: &[u8]| {
            hasher.update(&(bytes.len() as u64).to_le_bytes());
            hasher.update(bytes);
        };
        for json in [self.metadata, self.graph] {
            add(json.unwrap_or(RawValue::NULL).get().as_bytes());
        }
        for (name, view) in views {
            add(name.as_bytes());
            add(view.dtype().to_string().as_bytes());
            add(&view.shape().iter().flat_map(|&size| (size as u64).to_le_bytes()).collect::<Vec<_>>());
            add(view.data());
        }
        format!("{:016x}", hasher.digest())
    }
}

impl Contents {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let unwritable = |cause| Error::Setting(format!("the weights cannot be written: {cause}"));
        let encoded = self.tensors.values().map(encode).collect::<Result<Vec<_>>>()?;
        let mut views = Views::new();
        for ((name, tensor), (dtype, bytes)) in self.tensors.iter().zip(&encoded) {
            views.insert(name, TensorView::new(*dtype, tensor.shape().to_vec(), bytes).map_err(unwritable)?);
        }
        let (metadata, graph) = (self.metadata.as_deref(), self.graph.as_deref());
        let mut envelope = Envelope { version: FORMAT_VERSION, checksum: String::new(), metadata, graph };
        envelope.checksum = envelope.checksum_with(&views);
        let header = HashMap::from([(KEY.to_owned(), to_json(&envelope)?.to_string())]);
        safetensors::serialize(views, Some(header)).map_err(unwritable)
    }

    /// Reads any safetensors file, and checks it if it is one of ours. `path` is for messages.
    pub fn from_bytes(path: &Path, bytes: &[u8]) -> Result<Self> {
        let unreadable = |cause| match cause {
            SafeTensorError::HeaderTooSmall | SafeTensorError::HeaderTooLarge => {
                Error::file(path, "it is not a safetensors file; give the path of a model's weights")
            }
            SafeTensorError::InvalidHeaderLength | SafeTensorError::MetadataIncompleteBuffer => {
                Error::damaged(path, "its length is not the one that its header gives")
            }
            cause => Error::damaged(path, cause),
        };
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(unreadable)?;
        let file = SafeTensors::deserialize(bytes).map_err(unreadable)?;
        let views: Views = file.iter().collect();
        let text = header.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
        let envelope = text.map(|text| Envelope::parse(path, text)).transpose()?;
        if envelope.as_ref().is_some_and(|envelope| envelope.checksum != envelope.checksum_with(&views)) {
            return Err(Error::damaged(path, "its checksum does not match"));
        }
        let mut decoder = Decoder::new(path);
        for (name, view) in views {
            decoder.add(name, view.dtype(), view.shape(), view.data())?;
        }
        let (graph, metadata) = envelope.map_or((None, None), |envelope| (envelope.graph, envelope.metadata));
        Ok(Self {
            tensors: decoder.finish()?,
            graph: graph.map(ToOwned::to_owned),
            metadata: metadata.map(ToOwned::to_owned),
        })
    }
}
