//! Scoring a learner's model outside a fit. None of it changes the model.

use super::{Learner, Outputs, Validation};
use crate::data::{Batches, ImageLoader, Loader};
use crate::metrics::Predictions;
use crate::nn::Module;
use crate::{Classifier, Description, Error, Interpretation, Result, Team};

/// Test-time augmentation takes this many augmented passes.
const AUGMENTED_PASSES: usize = 4;

/// The share of its result that comes from the plain pass.
const PLAIN_SHARE: f32 = 0.25;

impl<Model: Module> Learner<Model> {
    /// The loss and the predictions for the validation set.
    pub fn validate(&self) -> Result<Validation> {
        self.validate_on(self.data.valid().ok_or(Error::NoValidationSet)?)
    }

    /// What the last epoch's validation found. A callback may have changed the model since.
    pub fn last_validation(&self) -> Option<&Validation> {
        self.last_validation.as_ref()
    }

    /// The loss and the predictions for any set with the same classes.
    pub fn validate_on(&self, batches: &dyn Batches) -> Result<Validation> {
        self.validate_epoch(batches, 0)
    }

    /// The validation set's predictions beside its images, to see where the model fails.
    pub fn interpret(&self) -> Result<Interpretation> {
        Ok(Interpretation::new(self.valid_images()?.clone(), self.validate()?.predictions))
    }

    /// Test-time augmentation: the validation set's probabilities, as three quarters the mean of four passes
    /// with the training augmentation and one quarter a plain pass.
    pub fn tta(&self) -> Result<Predictions> {
        let augmented =
            ImageLoader::new(&self.valid_images()?.augmented(), self.data.image_source()?.1.clone());
        let mut blend = self.validate_epoch(&augmented, 0)?.predictions;
        for pass in 1..AUGMENTED_PASSES {
            blend.blend(&self.validate_epoch(&augmented, pass)?.predictions, 1.0 / (pass + 1) as f32);
        }
        blend.blend(&self.validate()?.predictions, PLAIN_SHARE);
        Ok(blend)
    }

    /// The model as it is now, with its class names and preprocessing, ready to save and to predict.
    pub fn classifier(&self) -> Result<Classifier> {
        Classifier::new(&self.model, Description::of(&self.data)?)
    }

    fn validate_epoch(&self, batches: &dyn Batches, epoch: usize) -> Result<Validation> {
        let mut outputs = Outputs::new(self.data.label_kind());
        for batch in batches.shares_from(epoch, 0, Team::current().share()) {
            self.infer(batch?, &mut outputs)?;
        }
        outputs.validation(&*self.loss)
    }

    fn valid_images(&self) -> Result<&Loader> {
        self.data.image_source()?.0.valid.as_ref().ok_or(Error::NoValidationSet)
    }
}
