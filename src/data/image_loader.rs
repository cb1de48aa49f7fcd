//! From batches of bytes to normalised tensors.

use super::{
    Batch, Batches, LabelKind, Loader, Normalization, Share, SharedEpoch, Targets, TensorBatch, TensorEpoch,
    device_workers,
};
use crate::Tensor;

/// A [`Loader`] whose batches are normalised `[images, channels, height, width]` tensors. Pixels reach the
/// device as bytes, and become floats there.
///
/// ```no_run
/// use tapetum::prelude::*;
///
/// # let mut model = nn::Linear::new(1, 1);
/// let data = DataBlock::images("pets").load()?;
/// let loader = ImageLoader::new(&data.train, Normalization::imagenet());
/// let mut optimizer = AdamW::new(1e-3);
/// for batch in loader.epoch(0) {
///     let batch = batch?;
///     let loss = cross_entropy(&model.forward(&batch.images, Mode::Train), &batch.labels);
///     optimizer.step(&mut model, &loss.backward())?;
/// }
/// # Ok::<(), tapetum::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ImageLoader {
    loader: Loader,
    normalization: Normalization,
}

impl ImageLoader {
    /// Serves `loader`, on the current device's threads. Grey images are repeated over the channels of a
    /// colour `normalization`.
    pub fn new(loader: &Loader, normalization: Normalization) -> Self {
        Self { loader: loader.with_workers(device_workers()), normalization }
    }
}

impl Batches for ImageLoader {
    fn epoch_from(&self, epoch: usize, batch: usize) -> TensorEpoch<'_> {
        Box::new(
            self.loader
                .epoch_from(epoch, batch)
                .map(|batch| Ok(TensorBatch::from_images(&batch?, &self.normalization))),
        )
    }

    fn shares_from(&self, epoch: usize, batch: usize, share: Share) -> SharedEpoch<'_> {
        let batches = self.loader.with_share(share).epoch_from(epoch, batch).zip(batch..);
        Box::new(batches.map(|(batch, number)| {
            let items = self.batch_size().min(self.items() - number * self.batch_size());
            Ok((TensorBatch::from_images(&batch?, &self.normalization), items))
        }))
    }

    fn items(&self) -> usize {
        self.loader.len().min(self.loader.batch_count() * self.loader.batch_size())
    }

    fn batch_size(&self) -> usize {
        self.loader.batch_size()
    }

    fn label_kind(&self) -> LabelKind {
        LabelKind { classes: self.loader.classes().len(), is_multi_label: self.loader.is_multi_label() }
    }
}

impl TensorBatch {
    /// A [`Loader`]'s batch as tensors.
    pub fn from_images(batch: &Batch, normalization: &Normalization) -> Self {
        let items = batch.shape[0];
        let labels = match &batch.targets {
            Targets::Single(labels) => Tensor::from_integers(labels, &[items]),
            Targets::Multiple(marks) => Tensor::from_bytes(marks, &[items, Tensor::INFER]).float(),
        };
        let images = normalization.apply(&Tensor::from_bytes(&batch.pixels, &batch.shape));
        Self { indices: batch.indices.clone(), ..Self::new(images, labels) }
    }
}
