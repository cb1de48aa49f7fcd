//! Batches of a data set that is held in tensors.

use std::sync::Arc;

use super::{Batches, LabelKind, Random, TensorBatch, TensorDataset, TensorEpoch};
use crate::RandomState;

/// Serves a [`TensorDataset`]. Each batch is gathered on the device, as part of the step that uses it.
#[derive(Clone)]
pub struct TensorLoader {
    dataset: TensorDataset,
    batch_size: usize,
    /// The seed of the order, if it is shuffled.
    seed: Option<u64>,
    transforms: Vec<Arc<dyn Fn(TensorBatch) -> TensorBatch + Send + Sync>>,
}

impl TensorLoader {
    pub(super) fn new(dataset: TensorDataset, batch_size: usize) -> Self {
        Self { dataset, batch_size, seed: None, transforms: Vec::new() }
    }

    /// A new order in each epoch, decided by the last [`set_seed`](crate::set_seed). A short last batch is
    /// dropped, since a norm cannot train on very few items.
    pub fn shuffled(self) -> Self {
        Self { seed: Some(RandomState::current().seed), ..self }
    }

    /// Adds a change to each batch of this loader alone.
    pub fn transform(
        mut self,
        transform: impl Fn(TensorBatch) -> TensorBatch + Send + Sync + 'static,
    ) -> Self {
        self.transforms.push(Arc::new(transform));
        self
    }
}

impl Batches for TensorLoader {
    fn epoch_from(&self, epoch: usize, batch: usize) -> TensorEpoch<'_> {
        let mut order = Vec::from_iter(0..self.dataset.items());
        if let Some(seed) = self.seed {
            Random::new(seed, epoch as u64, 0).shuffle(&mut order);
        }
        Box::new((batch * self.batch_size..self.items()).step_by(self.batch_size).map(move |start| {
            let batch = self.dataset.select(&order[start..order.len().min(start + self.batch_size)]);
            Ok(self.transforms.iter().fold(batch, |batch, transform| transform(batch)))
        }))
    }

    fn items(&self) -> usize {
        let all = self.dataset.items();
        if self.seed.is_some() { all - all % self.batch_size } else { all }
    }

    fn batch_size(&self) -> usize {
        self.batch_size
    }

    fn label_kind(&self) -> LabelKind {
        self.dataset.label_kind
    }
}
