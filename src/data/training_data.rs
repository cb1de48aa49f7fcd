//! The sets that a learner trains and validates on.

use std::rc::Rc;

use super::{Batches, DataLoaders, ImageLoader, LabelKind, Normalization, TensorDataset};
use crate::{Error, Result};

/// A training set and, usually, a validation set.
#[derive(Clone)]
pub struct TrainingData {
    train: Rc<dyn Batches>,
    valid: Option<Rc<dyn Batches>>,
    images: Option<(DataLoaders, Normalization)>,
}

impl TrainingData {
    /// Any two sets of batches.
    pub fn new(train: impl Batches + 'static, valid: impl Batches + 'static) -> Self {
        Self { valid: Some(Rc::new(valid)), ..Self::without_validation(train) }
    }

    /// A training set alone. Epochs then have no validation loss and no metrics.
    pub fn without_validation(train: impl Batches + 'static) -> Self {
        Self { train: Rc::new(train), valid: None, images: None }
    }

    /// Shuffles `train`, and serves `valid` in order at twice the batch size, since it needs no gradients.
    #[track_caller]
    pub fn tensors(train: &TensorDataset, valid: &TensorDataset, batch_size: usize) -> Self {
        Self::new(train.loader(batch_size).shuffled(), valid.loader(batch_size.saturating_mul(2)))
    }

    /// Images, normalised as a pretrained model expects them.
    pub fn images(loaders: DataLoaders, normalization: Normalization) -> Self {
        let tensors = |loader| Rc::new(ImageLoader::new(loader, normalization.clone())) as Rc<dyn Batches>;
        let (train, valid) = (tensors(&loaders.train), loaders.valid.as_ref().map(tensors));
        Self { train, valid, images: Some((loaders, normalization)) }
    }

    /// Images, normalised by the exact mean and deviation of each channel in the training set.
    pub fn standardized(loaders: DataLoaders) -> Result<Self> {
        let normalization = Normalization::of(&loaders.train)?;
        Ok(Self::images(loaders, normalization))
    }

    /// The training set.
    pub fn train(&self) -> &dyn Batches {
        &*self.train
    }

    /// The validation set.
    pub fn valid(&self) -> Option<&dyn Batches> {
        self.valid.as_deref()
    }

    /// What the labels of both sets are.
    pub fn label_kind(&self) -> LabelKind {
        let train = self.train.label_kind();
        let valid_classes = self.valid().map_or(0, |valid| valid.label_kind().classes);
        LabelKind { classes: train.classes.max(valid_classes), ..train }
    }

    /// The loaders and the normalisation behind the batches.
    ///
    /// # Errors
    /// If the batches do not come from a [`DataBlock`](super::DataBlock).
    pub fn image_source(&self) -> Result<(&DataLoaders, &Normalization)> {
        let (loaders, normalization) = self.images.as_ref().ok_or_else(|| {
            Error::Setting(
                "this needs images and class names, which tensors lack; load the data with a `DataBlock`"
                    .into(),
            )
        })?;
        Ok((loaders, normalization))
    }
}
