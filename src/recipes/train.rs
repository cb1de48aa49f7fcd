//! From data to a finished run.

use std::time::Instant;

use serde_json::json;

use super::head_first::HeadFirst;
use super::judging::{refuse_runaway, refuse_runaway_ending};
use super::keeper::Keeper;
use super::plan::Plan;
use super::resume::{Earlier, Inputs, Notes, Progress};
use super::run_folder::remove_checkpoint;
use super::setup::{AnyLearner, Sets, Start};
use super::{Method, Recipe, RunFolder, Scores, TrainingSummary};
use crate::data::{DataBlock, DataLoaders, Loader, TrainingData};
use crate::interpret::{Interpretation, LabelMargins};
use crate::metrics::Predictions;
use crate::train::Checkpoint;
use crate::{Classifier, Error, Learner, Result, Team, set_seed};

/// With no validation set, a model is tried on about this many training images before it is saved.
const TRIAL_IMAGES: usize = 256;

/// Fewer validation images than this cannot show that a model deserves more confidence than it has.
const FEWEST_TO_SHARPEN: usize = 10;

/// A run that has its data and its plan.
pub(super) struct Job<'a> {
    pub recipe: &'a Recipe,
    pub start: &'a Start,
    pub data: &'a DataLoaders,
    pub sets: &'a Sets,
    pub plan: &'a Plan,
    pub keeper: Keeper,
}

/// How the learner came by its final model.
pub(super) struct Outcome {
    /// The images that the model learned from.
    pub train: Loader,
    /// Whether it is the last epoch's, and that epoch scored the validation set that is reported.
    pub is_last_epoch: bool,
    pub is_head_only: bool,
    #[cfg_attr(not(feature = "report"), expect(dead_code))]
    pub margins: Option<LabelMargins>,
}

impl Recipe {
    /// Trains on `block`, scores the result, and fills `run`. A folder that was claimed with
    /// [`RunFolder::resume`] goes on from its checkpoint.
    ///
    /// The block says where the images are, and how they are labelled, split and resized. The recipe sets its
    /// size, batch size, augmentation and seed.
    pub fn train(&self, block: DataBlock, run: &RunFolder) -> Result<TrainingSummary> {
        let outcome = self.train_or_resume(block, run);
        if let Err(Error::Diverged { .. } | Error::RanAway | Error::NotFinite(_)) = outcome
            && Team::current().leads()
        {
            // Resuming would only fail in the same way.
            remove_checkpoint(run.path())?;
        }
        outcome
    }

    fn train_or_resume(&self, block: DataBlock, run: &RunFolder) -> Result<TrainingSummary> {
        let began = Instant::now();
        self.check()?;
        let earlier = Earlier::find(run, self)?;
        let start = self.start()?;
        let data = self.load(block, &start)?;
        let team = Team::current();
        team.agree(|| json!({"recipe": self, "data": Inputs::of(&data), "run_to_resume": earlier.stage()}))?;
        earlier.check_inputs(run, &data, self.separator())?;
        let (earlier_notes, progress) = match earlier {
            Earlier::Nothing => (None, Progress::default()),
            Earlier::Unfinished(unfinished) => (Some(unfinished.0), unfinished.1),
            Earlier::Finished(summary) => {
                self.note("this run has already finished".into());
                return Ok(*summary);
            }
        };
        let sets = self.set_aside(&data)?;

        set_seed(self.seed);
        let mut learner = self.learner(sets.fitted.clone(), &start)?;
        let is_new = earlier_notes.is_none();
        let notes = match earlier_notes {
            Some(notes) => notes,
            None => {
                let plan =
                    team.adopt(Plan::new(self, start.architecture(), &mut learner, &data, &sets, began)?)?;
                Notes { recipe: json!(self), inputs: Inputs::of(&data), plan, seconds: 0.0 }
            }
        };
        let Notes { plan, inputs, seconds, .. } = notes.clone();
        plan.announce(self, &start, &sets, seconds + began.elapsed().as_secs_f64());
        let keeper = Keeper::new(run, &data, self.separator(), notes, began, is_new);
        let job = Job { recipe: self, start: &start, data: &data, sets: &sets, plan: &plan, keeper };

        // The outputs for a blend of two images say little about either's label, and a team's leader sees only some.
        let sees_outputs = self.mix.is_none() && team.size() == 1;
        let watches_margins = cfg!(feature = "report") && sees_outputs && self.method() != Method::HeadFirst;
        let margins = watches_margins.then(LabelMargins::default);
        learner = margins.clone().into_iter().fold(learner, Learner::callback);
        learner = run.event_log().into_iter().fold(learner, Learner::callback).callback(job.keeper.saver());
        let outcome = match &start {
            Start::Pretrained(pretrained) if self.method() == Method::HeadFirst => {
                HeadFirst { job: &job, pretrained }.train(&mut learner, progress)?
            }
            _ => {
                job.fit(&mut learner, progress.checkpoint)?;
                Outcome { margins, ..job.take_last_fit(&mut learner)? }
            }
        };
        job.finish(&learner, &outcome, inputs, run)
    }
}

impl Job<'_> {
    /// Runs the plan's epochs, or the rest of them.
    pub fn fit(&self, learner: &mut AnyLearner, checkpoint: Option<Checkpoint>) -> Result<()> {
        let (loaders, normalization) = learner.data.image_source()?;
        let mut loaders = loaders.clone();
        loaders.train = loaders.train.shortened(self.plan.batches);
        learner.data = TrainingData::images(loaders, normalization.clone());
        let phases = self.plan.phases();
        let Some(checkpoint) = checkpoint else { return learner.fit_phases(&phases) };
        let (epochs, batches) = (checkpoint.recorder().epochs.len(), checkpoint.position().batch);
        self.recipe.note(format!("resuming after {epochs} epochs and {batches} batches"));
        learner.resume(&phases, checkpoint)
    }

    /// Makes the result of the epochs the final model.
    pub fn take_last_fit(&self, learner: &mut AnyLearner) -> Result<Outcome> {
        if !self.sets.chooses {
            refuse_runaway_ending(&learner.recorder)?;
        }
        self.correct_small_classes(learner)?;
        let is_last_epoch = !self.sets.chooses && self.sets.small_classes.is_none();
        Ok(Outcome {
            train: self.sets.fitted.train.clone(),
            is_last_epoch,
            is_head_only: false,
            margins: None,
        })
    }

    pub fn correct_small_classes(&self, learner: &mut AnyLearner) -> Result<()> {
        self.sets.small_classes.iter().try_for_each(|classes| classes.correct(learner))
    }

    /// Scores the learner's model, and fills the run's folder.
    fn finish(
        &self,
        learner: &AnyLearner,
        outcome: &Outcome,
        inputs: Inputs,
        run: &RunFolder,
    ) -> Result<TrainingSummary> {
        let Self { recipe, data, .. } = *self;
        let classifier = recipe.classifier(learner, self.start, data)?;
        let valid = self.validate(learner, &classifier, outcome)?;
        let temperature = valid.as_ref().map_or(1.0, |found| {
            found.fit_temperature().max(if found.items() < FEWEST_TO_SHARPEN { 1.0 } else { 0.0 })
        });
        let classifier = classifier.with_temperature(temperature)?;
        let valid = valid.zip(data.valid.clone());
        let valid =
            valid.map(|(found, images)| Interpretation::new(images, found.at_temperature(temperature)));
        let test = data.test.as_ref().map(|test| classifier.evaluate(test)).transpose()?;
        let scores = |found: &Interpretation| Scores::of(found.predictions());
        let summary = TrainingSummary {
            classes: data.classes().clone(),
            train_items: outcome.train.len(),
            valid_items: data.report().valid_items,
            left_out: data.report().left_out,
            seen_in_pretraining: recipe.has_seen(data),
            valid: valid.as_ref().map(scores).unwrap_or_default(),
            test: test.as_ref().map(scores),
            method: recipe.method(),
            head_only: outcome.is_head_only,
            epochs: learner.recorder.epochs.len(),
            rate: self.plan.rate,
            seconds: self.keeper.seconds(),
            model: run.model_path(),
            recipe: recipe.clone(),
            report_error: None,
            inputs,
        };
        if !Team::current().leads() {
            return Ok(summary);
        }
        run.draft_results(&classifier, data, &learner.recorder, &summary)?;
        #[cfg(feature = "report")]
        let summary = {
            let trained = super::reporting::Trained {
                classifier: &classifier,
                sets: self.sets,
                outcome,
                history: &learner.recorder,
                valid: valid.as_ref(),
                test: test.as_ref(),
            };
            let report_error = trained.save_report(&summary, run).map(|line| recipe.note(line)).err();
            TrainingSummary { report_error, ..summary }
        };
        run.finish().map(|()| summary)
    }

    /// The final model's answers for the validation set, once it is clear that they mean something.
    fn validate(
        &self,
        learner: &AnyLearner,
        classifier: &Classifier,
        outcome: &Outcome,
    ) -> Result<Option<Predictions>> {
        let data = self.data;
        let predictions = match (&data.valid, learner.last_validation()) {
            (None, _) => {
                let (stride, mut places) = (data.train.len().div_ceil(TRIAL_IMAGES), 0_usize..);
                let sample = data.train.filter(|_| places.next().is_some_and(|place| place % stride == 0))?;
                return refuse_runaway(&predict(classifier, &sample)?).map(|()| None);
            }
            (Some(valid), _) if !outcome.is_last_epoch => predict(classifier, valid)?,
            (_, Some(validation)) => validation.predictions.clone(),
            // The run resumed after its last epoch.
            (_, None) => learner.validate()?.predictions,
        };
        refuse_runaway(&predictions).map(|()| Some(predictions))
    }
}

fn predict(classifier: &Classifier, images: &Loader) -> Result<Predictions> {
    Ok(classifier.evaluate(images)?.predictions().clone())
}
