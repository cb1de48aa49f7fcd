//! Tensors by name.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tapetum_tensor::Tensor;

use super::tree::join;
use crate::file::{self, Contents};
use crate::{Error, Result, stored};

/// Tensors by name: PyTorch's `state_dict`. It dereferences to a map.
///
/// ```
/// # use tapetum_nn::nn::{Linear, Module, Weights};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("linear.safetensors");
/// let (trained, mut fresh) = (Linear::new(4, 2), Linear::new(4, 2));
/// trained.weights().save(&path)?;
/// fresh.load_weights(&Weights::load(&path)?)?;
/// assert_eq!(fresh.weight.to_vec()?, trained.weight.to_vec()?);
/// # Ok::<(), tapetum_nn::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Weights(BTreeMap<String, Tensor>);

impl Weights {
    /// Reads a safetensors file, or with the extension `pth`, `pt` or `bin` a state dict that
    /// `torch.save` wrote (feature `pth`; no code in it is run).
    ///
    /// Floats of any width become `f32`. PyTorch's `num_batches_tracked` counters, which nothing
    /// here uses, are left out.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Ok(stored::without_constants(Contents::read(path.as_ref())?.tensors))
    }

    /// Reads what [`save_with`](Self::save_with) wrote.
    pub fn load_with<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<(Self, T)> {
        let path = path.as_ref();
        let Contents { tensors, metadata, .. } = Contents::read(path)?;
        Ok((stored::without_constants(tensors), file::parse_metadata(path, metadata.as_deref())?))
    }

    /// Writes a safetensors file with a checksum. After a crash, `path` holds the whole of the old
    /// file or the whole of the new.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Contents { tensors: self.clone(), graph: None, metadata: None }.write(path.as_ref())
    }

    /// Like [`save`](Self::save), with `metadata` in the same file as JSON: a checkpoint.
    pub fn save_with(&self, path: impl AsRef<Path>, metadata: &impl Serialize) -> Result<()> {
        let metadata = Some(file::to_json(metadata)?);
        Contents { tensors: self.clone(), graph: None, metadata }.write(path.as_ref())
    }

    /// The same tensors, with `prefix` and a dot in front of each name.
    pub fn with_prefix(self, prefix: &str) -> Self {
        self.into_iter().map(|(name, tensor)| (join(prefix, &name), tensor)).collect()
    }

    /// The tensors whose names start with `prefix` and a dot, named without those.
    pub fn under(&self, prefix: &str) -> Self {
        let rest = |name: &str| Some(name.strip_prefix(prefix)?.strip_prefix('.')?.to_owned());
        self.iter().filter_map(|(name, tensor)| Some((rest(name)?, tensor.clone()))).collect()
    }

    /// Checks that these have exactly the names and shapes of `wanted`.
    pub(crate) fn check_fit(&self, wanted: &Self) -> Result<()> {
        let missing = wanted.keys().filter(|name| !self.contains_key(*name));
        let extra = self.keys().filter(|name| !wanted.contains_key(*name));
        let misshapen = wanted.iter().filter_map(|(name, wanted)| {
            let (given, wanted) = (self.get(name)?.shape(), wanted.shape());
            (given != wanted).then(|| format!("{name:?} is {given:?} and should be {wanted:?}"))
        });
        let faults = [
            first_of(misshapen),
            first_of(missing.map(|name| format!("{name:?} is missing"))),
            first_of(extra.map(|name| format!("{name:?} has no place in it"))),
        ];
        let faults: Vec<_> = faults.into_iter().flatten().collect();
        if faults.is_empty() { Ok(()) } else { Err(Error::Mismatch(faults.join(", "))) }
    }
}

fn first_of(mut faults: impl Iterator<Item = String>) -> Option<String> {
    let first = faults.next()?;
    Some(match faults.count() {
        0 => first,
        others => format!("{first} (and {others} more)"),
    })
}

impl Deref for Weights {
    type Target = BTreeMap<String, Tensor>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Weights {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl FromIterator<(String, Tensor)> for Weights {
    fn from_iter<I: IntoIterator<Item = (String, Tensor)>>(tensors: I) -> Self {
        Self(tensors.into_iter().collect())
    }
}

impl IntoIterator for Weights {
    type Item = (String, Tensor);
    type IntoIter = std::collections::btree_map::IntoIter<String, Tensor>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
