//! Tensors by name.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use tapetum_tensor::Tensor;

use super::tree::join;
use crate::{Error, Result};

/// Tensors by name: PyTorch's `state_dict`. It dereferences to a map.
#[derive(Clone, Debug, Default)]
pub struct Weights(BTreeMap<String, Tensor>);

impl Weights {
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
