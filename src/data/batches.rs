//! What a training loop reads.

use super::Share;
use crate::error::require;
use crate::{Result, Tensor};

/// Some items with their right answers. The first axis of each tensor counts the items.
#[derive(Clone, Debug)]
pub struct TensorBatch {
    /// The model's input.
    pub images: Tensor,
    /// `[items]` class numbers or, in multi-label data, `[items, classes]` ones and zeros.
    pub labels: Tensor,
    /// Further inputs or targets, for a loop or a [forward pass](crate::Learner::forward) of your own.
    pub extras: Vec<Tensor>,
    /// The [index](super::Loader::item) of each image, if the batch comes from a loader of files. Else empty.
    pub indices: Vec<usize>,
}

impl TensorBatch {
    /// A batch with no extras.
    pub fn new(images: Tensor, labels: Tensor) -> Self {
        Self { images, labels, extras: Vec::new(), indices: Vec::new() }
    }

    /// The number of items.
    pub fn items(&self) -> usize {
        self.images.size(0)
    }

    pub(super) fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        [&self.images, &self.labels].into_iter().chain(&self.extras)
    }

    pub(super) fn map(&self, change: impl Fn(&Tensor) -> Tensor) -> Self {
        let extras = self.extras.iter().map(&change).collect();
        Self { extras, ..Self::new(change(&self.images), change(&self.labels)) }
    }
}

/// What the labels of a set are. It decides the default loss, and how outputs become probabilities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LabelKind {
    /// The number of classes, and so of the model's outputs.
    pub classes: usize,
    /// Whether an item may have any number of them.
    pub is_multi_label: bool,
}

impl LabelKind {
    /// The probabilities that `[items, classes]` outputs stand for.
    pub fn probabilities(self, outputs: &Tensor) -> Tensor {
        if self.is_multi_label { outputs.sigmoid() } else { outputs.softmax(1) }
    }

    /// Refuses a head that was made for other classes, which would train and score without complaint.
    pub(crate) fn check_outputs(self, outputs: &Tensor, items: usize) -> Result<()> {
        let (shape, classes) = (outputs.shape(), self.classes);
        require(shape == [items, classes], || {
            format!(
                "the model gives {shape:?} for {items} items of {classes} classes; give it a head with {classes} outputs"
            )
        })
    }
}

/// The batches of one epoch.
pub type TensorEpoch<'a> = Box<dyn Iterator<Item = Result<TensorBatch>> + 'a>;

/// One process's share of each batch of an epoch, with the number of items in the whole batch.
pub type SharedEpoch<'a> = Box<dyn Iterator<Item = Result<(TensorBatch, usize)>> + 'a>;

/// A set of items, served in batches. Implement it to train on data of your own.
///
/// For runs to repeat and resume exactly, a batch must depend only on its number and its epoch's.
pub trait Batches {
    /// The batches of epoch number `epoch`, from number `batch` on. Both count from 0.
    fn epoch_from(&self, epoch: usize, batch: usize) -> TensorEpoch<'_>;

    /// The batches of epoch number `epoch`, from 0.
    fn epoch(&self, epoch: usize) -> TensorEpoch<'_> {
        self.epoch_from(epoch, 0)
    }

    /// What a `share` is [served](Share::served) of [`epoch_from`](Self::epoch_from)'s batches. By default they are
    /// made whole and then cut, so a set that is slow to load should do better.
    fn shares_from(&self, epoch: usize, batch: usize, share: Share) -> SharedEpoch<'_> {
        Box::new(self.epoch_from(epoch, batch).map(move |batch| {
            let batch = batch?;
            let (items, places) = (batch.items(), share.served(batch.items()));
            if places.len() == items {
                return Ok((batch, items));
            }
            let indices = batch.indices.get(places.clone()).unwrap_or_default().to_vec();
            Ok((TensorBatch { indices, ..batch.map(|tensor| tensor.slice(0, places.clone())) }, items))
        }))
    }

    /// The number of items in an epoch.
    fn items(&self) -> usize;

    /// The number of items in each batch, except perhaps the last.
    fn batch_size(&self) -> usize;

    /// The number of batches in an epoch.
    fn batch_count(&self) -> usize {
        self.items().div_ceil(self.batch_size().max(1))
    }

    /// What the labels are.
    fn label_kind(&self) -> LabelKind;
}
