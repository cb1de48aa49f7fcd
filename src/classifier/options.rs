//! What a prediction includes beyond its label.

use super::Classifier;
use crate::Result;
use crate::error::require;

/// How a [`Classifier`] predicts. By default it takes one pass, and adds nothing to its answers.
///
/// ```no_run
/// use tapetum::{Classifier, PredictOptions};
///
/// let options = PredictOptions { top_k: 3, threshold: Some(0.8), ..PredictOptions::default() };
/// let prediction = Classifier::load("run")?.with_options(options)?.predict_file("photo.jpg")?;
/// if prediction.abstained == Some(true) {
///     println!("not sure; it may be one of {:?}", prediction.top);
/// }
/// # Ok::<(), tapetum::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PredictOptions {
    /// How many of the likeliest classes to [list](super::Prediction::top).
    pub top_k: usize,
    /// Test-time augmentation: the mean of the probabilities of the image, four crops of it, and those mirror
    /// images that the model [trained on](super::Description::flip).
    pub tta: bool,
    /// The confidence, from 0 to 1, under which the model [abstains](super::Prediction::abstained).
    pub threshold: Option<f32>,
    /// Whether to give each image's [embedding](super::Prediction::embedding).
    pub embeddings: bool,
    /// Whether to give each image's [heat map](super::Prediction::heat_map), which takes one more pass.
    pub heat_maps: bool,
}

impl Classifier {
    /// The same model, predicting under `options`. A model file does not store them.
    ///
    /// # Errors
    /// If the threshold is no probability, or the model lacks the layers that embeddings or heat maps come from.
    pub fn with_options(mut self, mut options: PredictOptions) -> Result<Self> {
        if let Some(threshold) = options.threshold {
            require((0.0..=1.0).contains(&threshold), || {
                format!("the threshold cannot be {threshold}; give a number from 0 to 1")
            })?;
        }
        if options.embeddings {
            self.embedding_length()?;
        }
        require(!options.heat_maps || self.has_heat_maps(), || {
            "the model has no grid of features to draw a heat map of; predict without heat maps".into()
        })?;
        options.top_k = options.top_k.min(self.classes().len());
        self.options = options;
        Ok(self)
    }

    /// How it predicts. `top_k` is at most the number of classes.
    pub fn options(&self) -> &PredictOptions {
        &self.options
    }
}
