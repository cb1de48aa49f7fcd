//! Answers for images, however they arrive. Every route goes through the model's own preprocessing.

use std::path::{Path, PathBuf};

use super::views::View;
use super::{Classifier, Prediction};
use crate::data::{self, FileBatch, FileLoader, Image, device_workers};
use crate::metrics::chosen_classes;
use crate::{Error, Result, Tensor, no_grad};

/// Images in memory go to the device in batches of this many at most. That bounds its working memory and its plans,
/// and how long other callers wait for their turn.
const LARGEST_BATCH: usize = 64;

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

    /// Predicts any number of images in memory, up to 64 at a time.
    pub fn predict_batch(&self, images: &[Image]) -> Result<Vec<Prediction>> {
        let mut predictions = Vec::with_capacity(images.len());
        for batch in images.chunks(LARGEST_BATCH) {
            let mut pixels = Vec::new();
            for image in batch {
                pixels.extend_from_slice(self.description.preprocess.apply(image).pixels());
            }
            predictions.extend(self.predict_pixels(&pixels)?);
        }
        Ok(predictions)
    }

    /// Predicts any number of files in order, `batch_size` at a time. It reads a few batches ahead in the
    /// background and holds no more, so `files` may be endless. [`Inputs`](data::Inputs) finds them in folders.
    ///
    /// Each path comes with its prediction, or with the reason that it is not a usable image. The outer errors
    /// are failures of the device or the model.
    pub fn predict_files(
        &self,
        files: impl IntoIterator<Item = PathBuf, IntoIter: Send + 'static>,
        batch_size: usize,
    ) -> Result<impl Iterator<Item = Result<(PathBuf, data::Result<Prediction>)>>> {
        let loader = FileLoader::streaming(files, self.description.preprocess).batch_size(batch_size);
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
        if pixels.is_empty() {
            return Ok(Vec::new());
        }
        let (plain, embeddings) = self.pass(pixels, self.options.embeddings)?;
        let probabilities = self.augmented(pixels, plain)?;
        let rows = probabilities.chunks(self.classes().len());
        let mut predictions: Vec<_> = rows.clone().map(|row| self.prediction(row)).collect();
        if let Some(embeddings) = embeddings {
            let each = embeddings.chunks(embeddings.len() / predictions.len());
            predictions
                .iter_mut()
                .zip(each)
                .for_each(|(prediction, values)| prediction.embedding = Some(values.into()));
        }
        if self.options.heat_maps {
            let likeliest: Vec<usize> = rows.flat_map(|row| chosen_classes(row, false)).collect();
            let maps = self.heat_maps(&self.images(pixels)?, Some(&likeliest))?;
            predictions.iter_mut().zip(maps).for_each(|(prediction, map)| prediction.heat_map = Some(map));
        }
        Ok(predictions)
    }

    /// The `[images, classes]` probabilities of one or more prepared images.
    pub(super) fn probabilities(&self, pixels: &[u8]) -> Result<Vec<f32>> {
        self.augmented(pixels, self.pass(pixels, false)?.0)
    }

    /// The `plain` probabilities, averaged with those of the other views if the options ask for that.
    fn augmented(&self, pixels: &[u8], plain: Vec<f32>) -> Result<Vec<f32>> {
        if !self.options.tta {
            return Ok(plain);
        }
        let (images, mut sums, mut passes) = (self.images(pixels)?, plain, 1.0);
        for view in View::all(self.description.flip) {
            let pixels = Vec::from_iter(images.iter().map(|image| view.of(image))).concat();
            sums.iter_mut()
                .zip(self.pass(&pixels, false)?.0)
                .for_each(|(sum, probability)| *sum += probability);
            passes += 1.0;
        }
        Ok(sums.into_iter().map(|sum| sum / passes).collect())
    }

    /// One run of the model: the probabilities, and the embeddings if they are wanted.
    fn pass(&self, pixels: &[u8], wants_embeddings: bool) -> Result<(Vec<f32>, Option<Vec<f32>>)> {
        let batch = Tensor::from_bytes(pixels, &self.description.preprocess.batch_shape(Tensor::INFER));
        let (logits, embeddings) = if wants_embeddings {
            let [logits, embeddings] = no_grad(|| self.logits_and_embeddings(&batch))?;
            (logits, Some(embeddings))
        } else {
            (no_grad(|| self.model.run(&batch))?, None)
        };
        // Whatever is still alive would be kept, and so copied.
        drop(batch);
        let probabilities = self.description.probabilities(&logits);
        Tensor::evaluate([&probabilities].into_iter().chain(&embeddings))?;
        let probabilities = probabilities.to_vec()?;
        if probabilities.iter().any(|value| value.is_nan()) {
            return Err(Error::NotFinite("outputs"));
        }
        Ok((probabilities, embeddings.map(|embeddings| embeddings.to_vec()).transpose()?))
    }

    fn images(&self, pixels: &[u8]) -> data::Result<Vec<Image>> {
        let data::Preprocess { size, channels, .. } = self.description.preprocess;
        let each = pixels.chunks(size.area() * channels.count());
        each.map(|pixels| Image::from_pixels(size, channels, pixels.to_vec())).collect()
    }
}
