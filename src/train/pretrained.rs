//! A learner for transfer learning.

use super::{Learner, SettleNorms};
use crate::Result;
use crate::data::{DataLoaders, TrainingData};
use crate::error::require;
use crate::models::{BodyAndHead, Hub, Pretrained};
use crate::nn::Freeze;

impl Learner<BodyAndHead> {
    /// fastai's `vision_learner`: the body of a [pretrained](Pretrained::load) model, frozen, under a new head
    /// for the data's classes, with images normalised as its weights expect.
    pub fn pretrained(data: DataLoaders, name: &str) -> Result<Self> {
        let hub = Hub::from_environment();
        #[cfg(feature = "progress")]
        let hub = hub.on_progress(crate::progress::hub_listener());
        Self::from_pretrained(data, &Pretrained::load_from(name, &hub)?)
    }

    /// Like [`pretrained`](Self::pretrained), with weights that are loaded already.
    pub fn from_pretrained(data: DataLoaders, pretrained: &Pretrained) -> Result<Self> {
        let (given, wanted) = (data.preprocess().channels.count(), pretrained.mean.len());
        require(given == 1 || given == wanted, || {
            format!(
                "{} takes {wanted} channels and the images have {given}; load them in grey",
                pretrained.origin
            )
        })?;
        let size = data.preprocess().size;
        pretrained.architecture.check_size([size.height, size.width])?;
        let model = pretrained.classifier(data.classes().len());
        let mut learner =
            Self::new(TrainingData::images(data, pretrained.into()), model).callback(SettleNorms);
        learner.fine_tune_rate = pretrained.architecture.fine_tuning_rate();
        learner.freeze(Freeze::NormsAdapt);
        Ok(learner)
    }
}
