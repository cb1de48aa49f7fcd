//! A trained model with all that prediction needs.

mod description;
mod embedding;
mod options;
mod predict;
mod prediction;
mod submission;
mod views;
mod writer;

use std::path::Path;

pub use description::Description;
pub use options::PredictOptions;
pub use prediction::{Candidate, Prediction};
pub use submission::Submission;
pub use writer::PredictionWriter;

use crate::data::{Classes, Loader, device_workers};
use crate::error::require;
use crate::metrics::Predictions;
use crate::models::StoredModel;
use crate::nn::{Mode, Module};
use crate::{DataType, Error, Interpretation, Result, Tensor};

/// A trained model with its class names and preprocessing. It needs neither the model's source nor the data,
/// and any number of threads can predict with it at once.
///
/// ```no_run
/// let classifier = tapetum::Classifier::load("run")?;
/// let prediction = classifier.predict_file("photo.jpg")?;
/// println!("{} ({:.2})", prediction.label, prediction.confidence);
/// # Ok::<(), tapetum::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Classifier {
    /// From `[images, height, width, channels]` bytes to logits.
    model: StoredModel,
    description: Description,
    options: PredictOptions,
}

impl Classifier {
    /// The name of the model in a run folder.
    pub const FILE_NAME: &str = "model.safetensors";

    /// Takes `model` as it is now. [`Learner::classifier`](crate::Learner::classifier) fills in the description.
    ///
    /// # Errors
    /// If a weight is NaN or infinite, or the model does not give one output for each class.
    pub fn new(model: &dyn Module, description: Description) -> Result<Self> {
        description.check()?;
        let weights = model.weights();
        Tensor::evaluate(weights.values())?;
        for weight in weights.values() {
            if !weight.to_vec()?.iter().all(|value| value.is_finite()) {
                return Err(Error::NotFinite("weights"));
            }
        }
        let logits = |pixels: &Tensor| model.forward(&description.normalization.apply(pixels), Mode::Eval);
        let stored =
            StoredModel::trace(model, &description.preprocess.batch_shape(1)[1..], DataType::Byte, logits)?;
        Self::from_stored(stored.with_metadata(&description)?)
    }

    /// Loads a run folder's model, or a model file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = if path.is_dir() { path.join(Self::FILE_NAME) } else { path.into() };
        if !file.try_exists().map_err(Error::io(&file))? {
            let message = format!(
                "there is no model here; give a finished run's folder or its {}, or finish a stopped run (--resume)",
                Self::FILE_NAME
            );
            return Err(Error::file(path, message));
        }
        Self::from_stored(StoredModel::load(file)?)
    }

    /// Loads the bytes of a model file, as `include_bytes!` gives them.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_stored(StoredModel::from_bytes(bytes)?)
    }

    /// The same model with another [temperature](Description::temperature), which replaces the present one.
    pub fn with_temperature(mut self, temperature: f32) -> Result<Self> {
        self.description.temperature = temperature;
        self.description.check()?;
        self.model = self.model.with_metadata(&self.description)?;
        Ok(self)
    }

    /// Writes a model file. After a crash, `path` holds the whole of the old file or the whole of the new.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(self.model.save(path)?)
    }

    /// The class names, in the order of the probabilities.
    pub fn classes(&self) -> &Classes {
        &self.description.classes
    }

    /// What the model takes and gives.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The weights and the graph, which goes from `[images, height, width, channels]` bytes to logits.
    pub fn model(&self) -> &StoredModel {
        &self.model
    }

    /// Predicts labelled images, with none dropped, and no augmentation but what its [options](PredictOptions) ask.
    ///
    /// # Errors
    /// If the loader's classes or preprocessing are not the model's, which would give a wrong score.
    /// [`DataBlock::evaluation`](crate::data::DataBlock::evaluation) gives a loader that fits.
    pub fn evaluate(&self, loader: &Loader) -> Result<Interpretation> {
        let Description { classes, preprocess, is_multi_label, .. } = &self.description;
        require(loader.is_multi_label() == *is_multi_label, || {
            "only one of the model and the data is multi-label; read the labels as the model's were read"
                .into()
        })?;
        require(loader.classes() == classes && loader.preprocess() == preprocess, || {
            "the data's classes or preprocessing are not the model's; load it with `DataBlock::evaluation`"
                .into()
        })?;
        let loader = loader.plain().with_workers(device_workers());
        let mut probabilities = Vec::new();
        for batch in loader.epoch(0) {
            let batch = batch?;
            probabilities.extend(self.probabilities(&batch.pixels)?);
        }
        let predictions = Predictions::new(probabilities, loader.targets(), classes.len())?;
        Ok(Interpretation::new(loader, predictions))
    }

    fn from_stored(model: StoredModel) -> Result<Self> {
        let description: Description = model.metadata()?;
        description.check()?;
        let logits =
            model.run(&Tensor::placeholder(&description.preprocess.batch_shape(1), DataType::Byte))?;
        description.label_kind().check_outputs(&logits, 1)?;
        Ok(Self { model, description, options: PredictOptions::default() })
    }
}
