//! Safetensors, with a version, a checksum and JSON in its metadata.

use std::collections::{BTreeMap, HashMap};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use safetensors::tensor::{Dtype, Metadata, TensorInfo, TensorView};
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

/// The limit that safetensors sets.
const LARGEST_HEADER: u64 = 100_000_000;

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
}

/// Covers all that a reader uses, and nothing of the layout, which another tool may change.
struct Checksum(Xxh3);

impl Checksum {
    fn new(metadata: Option<&RawValue>, graph: Option<&RawValue>) -> Self {
        let mut checksum = Self(Xxh3::new());
        for json in [metadata, graph] {
            checksum.add(json.unwrap_or(RawValue::NULL).get().as_bytes());
        }
        checksum
    }

    /// Tensors come in the order of their names.
    fn add_tensor(&mut self, name: &str, dtype: Dtype, shape: &[usize], bytes: &[u8]) {
        self.add(name.as_bytes());
        self.add(dtype.to_string().as_bytes());
        self.add(&shape.iter().flat_map(|&size| (size as u64).to_le_bytes()).collect::<Vec<_>>());
        self.add(bytes);
    }

    fn add(&mut self, bytes: &[u8]) {
        self.0.update(&(bytes.len() as u64).to_le_bytes());
        self.0.update(bytes);
    }

    fn finish(self) -> String {
        format!("{:016x}", self.0.digest())
    }
}

impl Contents {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let unwritable = |cause| Error::Setting(format!("the weights cannot be written: {cause}"));
        let (metadata, graph) = (self.metadata.as_deref(), self.graph.as_deref());
        let encoded = self.tensors.values().map(encode).collect::<Result<Vec<_>>>()?;
        let (mut views, mut checksum) = (Vec::new(), Checksum::new(metadata, graph));
        for ((name, tensor), (dtype, bytes)) in self.tensors.iter().zip(&encoded) {
            checksum.add_tensor(name, *dtype, tensor.shape(), bytes);
            views.push((name, TensorView::new(*dtype, tensor.shape().to_vec(), bytes).map_err(unwritable)?));
        }
        let envelope = Envelope { version: FORMAT_VERSION, checksum: checksum.finish(), metadata, graph };
        let header = HashMap::from([(KEY.to_owned(), to_json(&envelope)?.to_string())]);
        safetensors::serialize(views, Some(header)).map_err(unwritable)
    }

    /// Reads any safetensors file, and checks it if it is one of ours. `path` is for messages.
    ///
    /// Tensors pass one at a time through one buffer: touching fresh memory for the whole file would
    /// take longer than all the rest.
    pub fn from_reader(path: &Path, mut file: impl Read + Seek) -> Result<Self> {
        let (header, data_start) = read_header(path, &mut file)?;
        let text = header.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
        let envelope = text.map(|text| Envelope::parse(path, text)).transpose()?;
        let (metadata, graph) =
            envelope.as_ref().map_or((None, None), |envelope| (envelope.metadata, envelope.graph));

        let (mut decoder, mut checksum) = (Decoder::new(path), Checksum::new(metadata, graph));
        let mut buffer = Vec::new();
        for (name, TensorInfo { dtype, shape, data_offsets: (start, end) }) in
            BTreeMap::from_iter(header.tensors())
        {
            buffer.resize(buffer.len().max(end - start), 0);
            let bytes = &mut buffer[..end - start];
            file.seek(SeekFrom::Start(data_start + *start as u64)).map_err(Error::io(path))?;
            file.read_exact(bytes).map_err(Error::io(path))?;
            checksum.add_tensor(&name, *dtype, shape, bytes);
            decoder.add(&name, *dtype, shape, bytes)?;
        }
        if envelope.is_some_and(|envelope| envelope.checksum != checksum.finish()) {
            return Err(Error::damaged(path, "its checksum does not match"));
        }
        let (metadata, graph) = (metadata.map(ToOwned::to_owned), graph.map(ToOwned::to_owned));
        Ok(Self { tensors: decoder.finish(), graph, metadata })
    }
}

/// The header, whose tensors fill the rest of the file exactly, and the position where it ends.
fn read_header(path: &Path, file: &mut (impl Read + Seek)) -> Result<(Metadata, u64)> {
    let mut read = |count| {
        let mut bytes = Vec::new();
        file.by_ref().take(count).read_to_end(&mut bytes).map(|_| bytes).map_err(Error::io(path))
    };
    let length = read(8)?.try_into().ok().map(u64::from_le_bytes).filter(|&length| length <= LARGEST_HEADER);
    let length = length.ok_or_else(|| {
        Error::file(path, "it is not a safetensors file; give the path of a model's weights")
    })?;
    // Parsing checks that the tensors lie end to end, each as long as its type and shape make it.
    let header: Metadata =
        serde_json::from_slice(&read(length)?).map_err(|cause| Error::damaged(path, cause))?;
    let data_length = file.seek(SeekFrom::End(0)).map_err(Error::io(path))?.checked_sub(8 + length);
    if data_length != Some(header.data_len() as u64) {
        return Err(Error::damaged(path, "its length is not the one that its header gives"));
    }
    Ok((header, 8 + length))
}
