//! The result of a backward pass.

use std::collections::BTreeMap;

use crate::Tensor;

/// One lazy gradient for each leaf that a loss depends on.
#[derive(Clone, Debug, Default)]
pub struct Gradients(BTreeMap<u64, Tensor>);

impl Gradients {
    pub(super) fn insert(&mut self, leaf: u64, gradient: Tensor) {
        self.0.insert(leaf, gradient);
    }

    /// The gradient of a tensor that [`Tensor::requires_gradient`] returned, if the loss used it.
    pub fn get(&self, leaf: &Tensor) -> Option<&Tensor> {
        self.0.get(&leaf.history.as_ref()?.id)
    }

    /// Makes `gradient` that of `leaf`. A tensor that is not tracked gets none.
    pub fn set(&mut self, leaf: &Tensor, gradient: Tensor) {
        self.0.extend(leaf.history.as_ref().map(|history| (history.id, gradient)));
    }

    /// Every gradient, in the order that the leaves were made.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Tensor> {
        self.0.values()
    }

    /// Replaces each gradient, to scale or clip it.
    pub fn map(self, mut change: impl FnMut(Tensor) -> Tensor) -> Self {
        Self(self.0.into_iter().map(|(leaf, gradient)| (leaf, change(gradient))).collect())
    }

    /// Adds the gradients of another loss. [Evaluate](Tensor::evaluate) the sums to free the batch.
    pub fn accumulate(&mut self, other: Self) {
        for (leaf, gradient) in other.0 {
            self.0.entry(leaf).and_modify(|sum| *sum = &*sum + &gradient).or_insert(gradient);
        }
    }
}
