//! Items that are held in tensors.

use std::sync::Arc;

use super::{Batches, Idx, LabelKind, TensorBatch, TensorLoader};
use crate::error::require;
use crate::nn::{Mode, Module};
use crate::{DataType, Error, Result, Tensor, no_grad};

/// Items held in tensors whose first axis counts them. Clones share the values.
///
/// ```
/// use tapetum::prelude::*;
///
/// let labels = Tensor::from_integers(&[0, 1, 2, 0, 1], &[5]);
/// let rows = TensorDataset::new(Tensor::rand(&[5, 784]), labels)?;
/// let images = rows.map(|rows| rows.reshape(&[Tensor::INFER, 1, 28, 28]));
/// assert_eq!(images.get(3).images.shape(), [1, 28, 28]);
/// assert_eq!(images.loader(2).batch_count(), 3);
/// # Ok::<(), tapetum::Error>(())
/// ```
#[derive(Clone)]
pub struct TensorDataset {
    all: TensorBatch,
    pub(super) label_kind: LabelKind,
    function: Arc<dyn Fn(Tensor) -> Tensor + Send + Sync>,
}

impl TensorDataset {
    /// Pairs inputs with `[items]` integer labels or, for multi-label data, `[items, classes]` ones and zeros.
    pub fn new(images: Tensor, labels: Tensor) -> Result<Self> {
        Self::from_batch(TensorBatch::new(images, labels))
    }

    /// Like [`new`](Self::new), with any number of further inputs or targets.
    pub fn from_batch(all: TensorBatch) -> Result<Self> {
        let mut all = all.map(Tensor::detach);
        let items = all.labels.shape().first();
        require(all.tensors().all(|tensor| tensor.shape().first() == items), || {
            format!(
                "the tensors of {all:?} differ in their number of items; make that the first axis of each"
            )
        })?;
        let label_kind = match *all.labels.shape() {
            [_] if all.labels.data_type() != DataType::Float && all.labels.min().item()? >= 0.0 => {
                LabelKind { classes: all.labels.max().item()? as usize + 1, is_multi_label: false }
            }
            [_, classes] => LabelKind { classes, is_multi_label: true },
            _ => {
                let remedy = "give [items] integers that count from 0, or [items, classes] ones and zeros";
                return Err(Error::Setting(format!("{:?} does not hold labels; {remedy}", all.labels)));
            }
        };
        all.labels =
            all.labels.cast(if label_kind.is_multi_label { DataType::Float } else { DataType::Integer });
        Tensor::evaluate(all.tensors())?;
        Ok(Self { all, label_kind, function: Arc::new(|images| images) })
    }

    /// An MNIST-style pair of idx files, gzipped or not, as flat rows of values from 0 to 1.
    pub fn idx(images: impl AsRef<std::path::Path>, labels: impl AsRef<std::path::Path>) -> Result<Self> {
        let Idx { pixels, labels, .. } = Idx::read(images.as_ref(), labels.as_ref())?;
        let rows = Tensor::from_bytes(&pixels, &[labels.len(), Tensor::INFER]);
        // Bytes take a quarter of the memory, so each batch is converted as it is drawn.
        Ok(Self::new(rows, Tensor::from_integers(&labels, &[labels.len()]))?.map(|rows| rows / 255.0))
    }

    /// What a fixed `body` makes of one epoch of `batches`. A head then trains on these features, for any
    /// number of epochs, without the body running again.
    pub fn features(body: &dyn Module, batches: &dyn Batches) -> Result<Self> {
        let (mut features, mut labels) = (Vec::new(), Vec::new());
        for batch in batches.epoch(0) {
            let batch = batch?;
            let output = no_grad(|| body.forward(&batch.images, Mode::Eval));
            drop(batch.images);
            Tensor::evaluate([&output])?;
            features.push(output);
            labels.push(batch.labels);
        }
        let dataset = Self::new(Tensor::concatenate(&features, 0), Tensor::concatenate(&labels, 0))?;
        Ok(Self { label_kind: batches.label_kind(), ..dataset })
    }

    /// Sets the number of classes, where the largest label does not tell it.
    pub fn classes(mut self, classes: usize) -> Self {
        self.label_kind.classes = classes;
        self
    }

    /// The same items, with `function` applied to their inputs as they are read, a batch at a time.
    pub fn map(&self, function: impl Fn(Tensor) -> Tensor + Send + Sync + 'static) -> Self {
        let earlier = Arc::clone(&self.function);
        Self { function: Arc::new(move |images| function(earlier(images))), ..self.clone() }
    }

    /// The number of items.
    pub fn items(&self) -> usize {
        self.all.items()
    }

    /// One item, without the first axis.
    pub fn get(&self, index: usize) -> TensorBatch {
        self.select(&[index]).map(|tensor| tensor.get(0))
    }

    /// Some items as a batch. An index that is out of range is an error when the batch is computed.
    pub fn select(&self, indices: &[usize]) -> TensorBatch {
        let indices = Tensor::from_integers(indices, &[indices.len()]);
        let batch = self.all.map(|tensor| tensor.index_select(0, &indices));
        TensorBatch { images: (self.function)(batch.images), ..batch }
    }

    /// A loader that serves the items in order.
    ///
    /// # Panics
    /// If `batch_size` is 0.
    #[track_caller]
    pub fn loader(&self, batch_size: usize) -> TensorLoader {
        assert!(batch_size > 0, "a batch cannot be empty; give a batch size of 1 or more");
        TensorLoader::new(self.clone(), batch_size.min(self.items()))
    }
}
