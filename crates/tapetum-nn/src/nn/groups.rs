//! Parameter groups, which have their own learning rates and freeze together.

use super::tree::{is_under, join};

/// A model's parameters, in the order of its fields, cut into runs. The default is one group.
///
/// ```
/// # use tapetum_nn::nn::Groups;
/// // The stem with two stages; two more stages; the classifier.
/// assert_eq!(Groups::split_before(["layer3", "fc"]).count(), 3);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Groups {
    starts: Vec<String>,
}

impl Groups {
    /// Starts a new group at each of the modules that `paths` names, in the model's order.
    pub fn split_before(paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { starts: paths.into_iter().map(Into::into).collect() }
    }

    /// The same groups, as the module that holds this one in `field` sees them.
    pub fn under(self, field: &str) -> Self {
        Self::split_before(self.starts.iter().map(|start| join(field, start)))
    }

    /// Adds a last group, which starts at `path`.
    pub fn then(mut self, path: &str) -> Self {
        self.starts.push(path.into());
        self
    }

    /// The number of groups.
    pub fn count(&self) -> usize {
        self.starts.len() + 1
    }

    /// The group of each of a model's `slots`.
    ///
    /// # Panics
    /// If a group starts at a path that has no weights, or is out of order.
    #[track_caller]
    pub(crate) fn assign<T>(&self, slots: &[(String, T)]) -> Vec<usize> {
        let mut group = 0;
        let assigned = slots.iter().map(|(path, _)| {
            group += usize::from(self.starts.get(group).is_some_and(|start| is_under(path, start)));
            group
        });
        let assigned = assigned.collect();
        if let Some(start) = self.starts.get(group) {
            panic!("a group starts at `{start}`, but the model has no such weights after the group before");
        }
        assigned
    }
}
