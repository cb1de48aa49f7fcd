//! The default way to a model: a head on a frozen backbone, and then fine-tuning, which has to beat it.

use std::collections::HashSet;

use super::features::Features;
use super::head::Regression;
use super::judging::calibrated_loss;
use super::resume::Progress;
use super::setup::AnyLearner;
use super::train::{Job, Outcome};
use super::{Method, Recipe};
use crate::data::Loader;
use crate::interpret::LabelMargins;
use crate::metrics::{Accuracy, Metric, Predictions};
use crate::models::Pretrained;
use crate::nn::{Freeze, Linear, Module, Weights};
use crate::train::Checkpoint;
use crate::{Error, Result, Team, Tensor};

/// With fewer training images, too few can be spared to tell whether fine-tuning has paid.
const FEWEST_TO_COMPARE: usize = 500;

/// The two models are compared on a tenth of the training images, within these bounds.
const FEWEST_COMPARED: usize = 100;
const MOST_COMPARED: usize = 1000;

impl Recipe {
    /// Whether it means to go past the head, given so many training `images`.
    pub(super) fn trains_everything(&self, images: usize) -> bool {
        let by_default = !self.head_only && images >= FEWEST_TO_COMPARE;
        self.method() != Method::HeadFirst || self.epochs.map_or(by_default, |epochs| epochs > 0)
    }

    /// The share of them on which the head and the fine-tuned model are compared, if they are.
    pub(super) fn comparing_share(&self, images: usize) -> Option<f64> {
        (self.method() == Method::HeadFirst && self.trains_everything(images) && images >= FEWEST_TO_COMPARE)
            .then(|| (images / 10).clamp(FEWEST_COMPARED, MOST_COMPARED) as f64 / images as f64)
    }
}

/// The backbone under `head`, ready to be fine-tuned. Its batch norms keep their statistics, since those of the new
/// images would move the features away from the ones that the head was fitted on.
pub(super) fn under_head(pretrained: &Pretrained, head: Linear) -> Box<dyn Module> {
    let mut model = pretrained.with_head(head);
    model.freeze_all(Freeze::Fixed);
    model.parameters_mut().into_iter().for_each(|(_, parameter)| parameter.set_trainable(true));
    Box::new(model)
}

pub(super) struct HeadFirst<'a> {
    pub job: &'a Job<'a>,
    pub pretrained: &'a Pretrained,
}

impl HeadFirst<'_> {
    /// Leaves the best model in `learner`. Heads are not stored, since the features give them again in a moment.
    pub fn train(&self, learner: &mut AnyLearner, progress: Progress) -> Result<Outcome> {
        let Job { sets, plan, .. } = self.job;
        let mut images = sets.head_images().clone();
        if plan.first_pass < images.len() {
            let spare = 1.0 - plan.first_pass as f64 / images.len() as f64;
            images = images.hold_out(spare).map_or(images, |(rest, _)| rest);
        }
        let regression = self.first_pass(progress.features, &images)?;
        learner.model = under_head(self.pretrained, regression.head(|_| true)?);
        self.job.correct_small_classes(learner)?;
        let first_model = learner.model.clone();

        let is_fine_tuned =
            plan.epochs > 0 && self.fine_tune(learner, &regression, &images, progress.checkpoint)?;
        let margins = LabelMargins::default();
        if cfg!(feature = "report") {
            regression
                .held_out_logits(|row, logits| margins.record(&images, images.indices()[row], logits, 1.0))?;
        }
        let margins = Some(margins);
        if is_fine_tuned {
            return Ok(Outcome { margins, ..self.job.take_last_fit(learner)? });
        }
        learner.model = first_model;
        Ok(Outcome { train: images, is_last_epoch: false, is_head_only: true, margins })
    }

    fn first_pass(&self, features: Features, images: &Loader) -> Result<Regression> {
        let Job { recipe, keeper, .. } = self.job;
        let done = features.rows(self.pretrained);
        if (1..images.len()).contains(&done) {
            recipe.note(format!("resuming the first pass after {done} images"));
        }
        #[cfg(feature = "progress")]
        let mut bar = (!recipe.quiet)
            .then(|| crate::progress::Bar::new("embedding", "images", Some(images.len() as u64)));
        let features = features.complete(self.pretrained, images, keeper, |_done| {
            #[cfg(feature = "progress")]
            bar.iter_mut().for_each(|bar| bar.reach(_done as u64));
        })?;
        Regression::new(features, images, recipe.label_smoothing)
    }

    /// Trains everything, starting from the first model in `learner`, and says whether the result is to be kept.
    fn fine_tune(
        &self,
        learner: &mut AnyLearner,
        regression: &Regression,
        images: &Loader,
        checkpoint: Option<Checkpoint>,
    ) -> Result<bool> {
        let Job { recipe, sets, keeper, start, data, .. } = self.job;
        let Some(choosing) = sets.fitted.valid.as_ref().filter(|_| sets.chooses) else {
            learner.model = under_head(self.pretrained, regression.head(|_| true)?);
            return self.job.fit(learner, checkpoint).map(|()| true);
        };
        let path = keeper.publish_first_model(&recipe.classifier(learner, start, data)?)?;

        // The first model has learned the images that the two are compared on, so a head that has not stands in for it.
        let held: HashSet<usize> = choosing.indices().iter().copied().collect();
        let is_held = |row: usize| held.contains(&images.indices()[row]);
        let head = regression.head(|row| !is_held(row))?;
        let logits = regression.logits(&head, &Vec::from_iter((0..images.len()).filter(|&row| is_held(row))));
        let kind = learner.data.label_kind();
        let before =
            Predictions::new(kind.probabilities(&logits).to_vec()?, choosing.targets(), kind.classes)?;
        let (accuracy, count, seconds) = (Accuracy.measure(&before), choosing.len(), keeper.seconds());
        recipe.note(format!("saved a first model as {} after {seconds:.1} s", path.display()));
        recipe.note(format!(
            "a head alone has accuracy {accuracy:.4} on {count} held-out training images; the epochs are scored on those too"
        ));
        if Team::current().adopt(accuracy == 1.0)? && recipe.epochs.is_none() {
            recipe.note("that leaves fine-tuning nothing to gain".into());
            return Ok(false);
        }

        learner.model = under_head(self.pretrained, head);
        let first_weights = learner.model.weights();
        let after = match self.job.fit(learner, checkpoint).and_then(|()| self.last_predictions(learner)) {
            Err(Error::Diverged { .. }) => {
                recipe
                    .note("fine-tuning diverged, so the first model stays; try a lower learning rate".into());
                return Ok(false);
            }
            outcome => outcome?,
        };
        // Halfway back, a model often keeps what it has learned and regains what it had lost (Wortsman et al., 2022).
        let last_weights = learner.model.weights();
        let mean = |(name, last): (&String, &Tensor)| (name.clone(), (last + &first_weights[name]) * 0.5);
        let mean_weights = Weights::from_iter(last_weights.iter().map(mean));
        Tensor::evaluate(mean_weights.values())?;
        learner.model.load_weights(&mean_weights)?;
        let [before, after, halfway] = [before, after, learner.validate()?.predictions]
            .map(|found| calibrated_loss(&found, images.is_balanced()));
        // Two kinds of processor might round a close call differently.
        let (has_paid, is_halfway) = Team::current().adopt((after.min(halfway) < before, halfway < after))?;
        if !is_halfway {
            learner.model.load_weights(&last_weights)?;
        }
        let verdict = match (has_paid, is_halfway) {
            (false, _) => "the first model stays",
            (true, true) => "the model halfway is kept",
            (true, false) => "the fine-tuned model is kept",
        };
        recipe.note(format!(
            "the calibrated loss is {before:.4} before fine-tuning, {after:.4} after and {halfway:.4} halfway, so {verdict}"
        ));
        Ok(has_paid)
    }

    fn last_predictions(&self, learner: &AnyLearner) -> Result<Predictions> {
        match learner.last_validation().filter(|_| !self.job.recipe.keeps_best_epoch()) {
            Some(validation) => Ok(validation.predictions.clone()),
            None => Ok(learner.validate()?.predictions),
        }
    }
}
