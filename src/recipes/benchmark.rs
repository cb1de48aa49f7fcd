//! Timing the steps of training and prediction.

use std::num::NonZero;
use std::time::Instant;

use super::recipe::check_size;
use crate::data::{
    Batch, Batches, Classes, LabelKind, MAX_BATCH_BYTES, Normalization, Preprocess, Random, Size, Targets,
    TensorBatch, TensorEpoch, TrainingData,
};
use crate::error::require;
use crate::models::Architecture;
use crate::nn::Mode;
use crate::optim::AdamW;
use crate::{Classifier, Description, Learner, Result};

/// As in Oxford-IIIT Pet.
const CLASSES: usize = 37;

/// The first step's plan also computes the initial statistics, so the second builds the one that lasts.
const WARM_UP_STEPS: usize = 2;

/// One step of training or prediction, with random weights and one batch of bytes in memory.
///
/// It has no path of its own. Training is [`Learner::fit`] with AdamW on every weight, and prediction is a
/// [`Classifier`]'s. Both include normalising the pixels and reading the result.
pub struct Benchmark {
    batch_size: usize,
    step: Box<dyn FnMut() -> Result<()>>,
}

impl Benchmark {
    /// Builds the plain architecture with 37 classes, and takes two steps to warm up.
    pub fn new(architecture: Architecture, mode: Mode, batch_size: usize, size: Size) -> Result<Self> {
        check_size(size)?;
        architecture.check_size([size.height, size.width])?;
        let (preprocess, batch) = (Preprocess::new(size), OneBatch::random(batch_size, size)?);
        let model = architecture.untrained(preprocess.channels.count(), CLASSES);
        let mut step: Box<dyn FnMut() -> Result<()>> = match mode {
            Mode::Train => {
                let data = TrainingData::without_validation(batch);
                let mut learner = Learner::new(data, model).optimizer(AdamW::new(1e-3)).quiet();
                Box::new(move || learner.fit(1, 1e-3))
            }
            Mode::Eval => {
                let classes = Classes::new((0..CLASSES).map(|class| class.to_string()))?;
                let classifier = Classifier::new(
                    &model,
                    Description::new(classes, preprocess, Normalization::imagenet()),
                )?;
                Box::new(move || classifier.predict_pixels(&batch.0.pixels).map(drop))
            }
        };
        (0..WARM_UP_STEPS).try_for_each(|_| step())?;
        Ok(Self { batch_size, step })
    }

    /// The rate at the median time of `steps` more steps.
    pub fn images_per_second(&mut self, steps: NonZero<usize>) -> Result<f64> {
        let mut seconds = Vec::new();
        for _ in 0..steps.get() {
            let start = Instant::now();
            (self.step)()?;
            seconds.push(start.elapsed().as_secs_f64());
        }
        seconds.sort_by(f64::total_cmp);
        let median = (seconds[(seconds.len() - 1) / 2] + seconds[seconds.len() / 2]) / 2.0;
        Ok(self.batch_size as f64 / median)
    }
}

struct OneBatch(Batch);

impl OneBatch {
    fn random(images: usize, size: Size) -> Result<Self> {
        let bytes = size.area().saturating_mul(images).saturating_mul(3);
        require((1..=MAX_BATCH_BYTES).contains(&bytes), || {
            format!(
                "a batch cannot hold {images} images of {size}; give 1 or more, and under {MAX_BATCH_BYTES} bytes in all"
            )
        })?;
        let (mut pixels, mut random) = (vec![0; bytes], Random::new(0, 0, 0));
        random.fill(&mut pixels);
        let targets = Targets::Single((0..images).map(|_| random.up_to(CLASSES - 1) as u32).collect());
        Ok(Self(Batch {
            pixels,
            shape: [images, size.height, size.width, 3],
            targets,
            indices: (0..images).collect(),
        }))
    }
}

impl Batches for OneBatch {
    fn epoch_from(&self, _: usize, batch: usize) -> TensorEpoch<'_> {
        Box::new((batch..1).map(|_| Ok(TensorBatch::from_images(&self.0, &Normalization::imagenet()))))
    }

    fn items(&self) -> usize {
        self.0.len()
    }

    fn batch_size(&self) -> usize {
        self.0.len()
    }

    fn label_kind(&self) -> LabelKind {
        LabelKind { classes: CLASSES, is_multi_label: false }
    }
}
