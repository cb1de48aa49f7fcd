//! Answers for images, however they arrive. Every route goes through the model's own preprocessing.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Classifier;
use crate::data::{self, FileBatch, FileLoader, Image, device_workers};
use crate::metrics::chosen_classes;
use crate::{Error, Result, Tensor, no_grad};

/// A model's answer for one image.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Prediction {
    /// The likeliest class or, from a multi-label model, all above one half, joined by its separator.
    pub label: String,
    /// The numbers of those classes.
    #[serde(skip)]
    pub classes: Vec<usize>,
    /// The model's probability that the whole label is right.
    pub confidence: f32,
    /// The probability of each class.
    pub probabilities: Vec<f32>,
}

impl Classifier {
    /// Predicts an image in memory, of any size.
    pub fn predict(&self, image: &Image) -> Result<Prediction> {
        Ok(self.predict_batch(std::slice::from_ref(image))?.swap_remove(0))
    }

    /// Predicts the image in a file.
    pub fn predict_file(&self, path: impl AsRef<Path>) -> Result<Prediction> {
        self.predict(&self.description.preprocess.open(path)?)
    }

    /// Predicts the bytes of an image file.
    pub fn predict_bytes(&self, bytes: &[u8]) -> Result<Prediction> {
        self.predict(&self.description.preprocess.decode(bytes)?)
    }

    /// Predicts some images in memory as one batch.
    pub fn predict_batch(&self, images: &[Image]) -> Result<Vec<Prediction>> {
        let mut pixels = Vec::new();
        images
            .iter()
            .for_each(|image| pixels.extend_from_slice(self.description.preprocess.apply(image).pixels()));
        self.predict_pixels(&pixels)
    }

    /// Predicts any number of files in order, `batch_size` at a time, reading ahead in the background.
    ///
    /// Each path comes with its prediction, or with the reason that it is not a usable image. The outer errors
    /// are failures of the device or the model.
    pub fn predict_files(
        &self,
        files: Vec<PathBuf>,
        batch_size: usize,
    ) -> Result<impl Iterator<Item = Result<(PathBuf, data::Result<Prediction>)>>> {
        let loader = FileLoader::new(files, self.description.preprocess).batch_size(batch_size);
        let answer = |FileBatch { pixels, files, .. }| match self.predict_pixels(&pixels) {
            Ok(answers) => {
                files.into_iter().map(|(path, row)| Ok((path, row.map(|row| answers[row].clone())))).collect()
            }
            Err(error) => vec![Err(error)],
        };
        Ok(loader.workers(device_workers()).batches()?.flat_map(answer))
    }

    /// Predicts images that are [prepared](data::Preprocess) already, and laid one after another.
    pub(crate) fn predict_pixels(&self, pixels: &[u8]) -> Result<Vec<Prediction>> {
        Ok(self.probabilities(pixels)?.chunks(self.classes().len()).map(|row| self.prediction(row)).collect())
    }

    pub(super) fn probabilities(&self, pixels: &[u8]) -> Result<Vec<f32>> {
        if pixels.is_empty() {
            return Ok(Vec::new());
        }
        let shape = self.description.preprocess.batch_shape(Tensor::INFER);
        let logits = no_grad(|| self.model.run(&Tensor::from_bytes(pixels, &shape)))?;
        let probabilities = self.description.probabilities(&logits).to_vec()?;
        if probabilities.iter().any(|value| value.is_nan()) {
            Err(Error::NotFinite("outputs"))
        } else {
            Ok(probabilities)
        }
    }

    fn prediction(&self, probabilities: &[f32]) -> Prediction {
        let classes = chosen_classes(probabilities, self.description.is_multi_label);
        let confidence = if self.description.is_multi_label {
            probabilities.iter().map(|&probability| probability.max(1.0 - probability)).product()
        } else {
            probabilities[classes[0]]
        };
        let names: Vec<&str> = classes.iter().map(|&class| self.classes()[class].as_str()).collect();
        let label = names.join(&self.description.label_separator.to_string());
        Prediction { label, classes, confidence, probabilities: probabilities.to_vec() }
    }
}
