//! From data to a finished run.

use std::time::Instant;

use serde_json::json;

use super::judging::{BalancedLoss, refuse_runaway, refuse_runaway_ending};
use super::plan::Plan;
use super::recipe::check_size;
use super::resume::{Earlier, Inputs, Notes};
use super::small_classes::SmallClasses;
use super::split_table::digest;
use super::{Mix, Recipe, RunFolder, Scores, TrainingSummary};
use crate::data::{
    Channels, DataBlock, DataLoaders, Loader, Problem, ProblemKind, Size, TrainingData, device_workers,
};
use crate::error::require;
use crate::interpret::{Interpretation, LabelMargins};
use crate::metrics::{Accuracy, F1, Predictions};
use crate::models::{Architecture, Hub, Pretrained};
use crate::nn::{CrossEntropy, Module};
use crate::train::{ClipGradients, CutMix, EarlyStopping, Ema, KeepBest, MixUp, SettleNorms};
use crate::{Classifier, Description, Device, Error, Learner, Result, set_seed};

const USUAL_BATCH: usize = 64;

/// With no validation set, a model is tried on about this many training images before it is saved.
const TRIAL_IMAGES: usize = 256;

/// The share of the training images that the best epoch is chosen on.
const CHOOSING_SHARE: f64 = 0.1;

/// The examples shown of each kind of problem in the data.
const EXAMPLES: usize = 3;

/// The weights that a run starts from.
enum Start {
    Pretrained(Box<Pretrained>),
    Random(Architecture),
}

impl Start {
    fn architecture(&self) -> Architecture {
        match self {
            Self::Pretrained(pretrained) => pretrained.architecture,
            Self::Random(architecture) => *architecture,
        }
    }
}

impl Recipe {
    /// Trains on `block`, scores the result, and fills `run`. A folder that was claimed with
    /// [`RunFolder::resume`] goes on from its checkpoint.
    ///
    /// The block says where the images are, and how they are labelled, split and resized. The recipe sets its
    /// size, batch size, augmentation and seed.
    pub fn train(&self, block: DataBlock, run: &RunFolder) -> Result<TrainingSummary> {
        let outcome = self.train_or_resume(block, run);
        if let Err(Error::Diverged { .. } | Error::RanAway | Error::NotFinite(_)) = outcome {
            // Resuming would only fail in the same way.
            run.remove_checkpoint()?;
        }
        outcome
    }

    fn train_or_resume(&self, block: DataBlock, run: &RunFolder) -> Result<TrainingSummary> {
        let began = Instant::now();
        self.check()?;
        let earlier = Earlier::find(run, self)?;
        let start = self.start()?;
        let data = self.load(block, &start)?;
        earlier.check_inputs(run, &data, self.separator())?;
        let (checkpoint, earlier_notes) = match earlier {
            Earlier::Nothing => (None, None),
            Earlier::Unfinished(unfinished) => (Some(unfinished.0), Some(unfinished.1)),
            Earlier::Finished(summary) => {
                self.note("this run has already finished".into());
                return Ok(*summary);
            }
        };
        let (fitted, small_classes) = self.set_aside(&data)?;

        set_seed(self.seed);
        let mut learner = self.learner(fitted.clone(), &start)?;
        // The outputs for a blend of two images say little about either's label.
        let margins = (cfg!(feature = "report") && self.mix.is_none()).then(LabelMargins::default);
        learner = margins.clone().into_iter().fold(learner, Learner::callback);
        learner = run.event_log().into_iter().fold(learner, Learner::callback);
        let notes = match earlier_notes {
            Some(notes) => notes,
            None => {
                let plan = Plan::new(self, start.architecture(), &mut learner)?;
                Notes { recipe: json!(self), inputs: Inputs::of(&data), plan, seconds: 0.0 }
            }
        };
        let Notes { plan, inputs, seconds: earlier_seconds, .. } = notes.clone();
        let seconds = move || earlier_seconds + began.elapsed().as_secs_f64();
        self.announce(&plan, &start, &fitted);
        learner = learner.callback(run.saver(&data, self.separator(), move |checkpoint| {
            checkpoint.with_notes(Notes { seconds: seconds(), ..notes.clone() })
        }));
        match checkpoint {
            Some(checkpoint) => {
                let (epochs, batches) = (checkpoint.recorder().epochs.len(), checkpoint.position().batch);
                self.note(format!("resuming after {epochs} epochs and {batches} batches"));
                learner.resume(&plan.phases(), checkpoint)?;
            }
            None => learner.fit_phases(&plan.phases())?,
        }

        small_classes.iter().try_for_each(|classes| classes.correct(&mut learner))?;
        let classifier = self.classifier(&learner, &start, &data)?;
        let valid = self.validate(&learner, &classifier, &data, small_classes.is_some())?;
        let temperature = valid.as_ref().map_or(1.0, Predictions::fit_temperature);
        let classifier = classifier.with_temperature(temperature)?;
        let valid = valid.zip(data.valid.clone());
        let valid =
            valid.map(|(found, images)| Interpretation::new(images, found.at_temperature(temperature)));
        let test = data.test.as_ref().map(|test| classifier.evaluate(test)).transpose()?;
        let scores = |found: &Interpretation| Scores::of(found.predictions());
        let summary = TrainingSummary {
            classes: data.classes().clone(),
            train_items: fitted.train.len(),
            valid_items: data.report().valid_items,
            left_out: data.report().left_out,
            seen_in_pretraining: self.has_seen(&data),
            valid: valid.as_ref().map(scores).unwrap_or_default(),
            test: test.as_ref().map(scores),
            epochs: learner.recorder.epochs.len(),
            rate: plan.rate,
            seconds: seconds(),
            model: run.model_path(),
            recipe: self.clone(),
            report_error: None,
            inputs,
        };
        run.draft_results(&classifier, &data, &learner.recorder, &summary)?;
        #[cfg(feature = "report")]
        let summary = {
            let (history, margins, valid, test) =
                (&learner.recorder, margins.as_ref(), valid.as_ref(), test.as_ref());
            let trained = super::reporting::Trained {
                classifier: &classifier,
                fitted: &fitted,
                history,
                margins,
                valid,
                test,
            };
            let report_error = trained.save_report(&summary, run).map(|line| self.note(line)).err();
            TrainingSummary { report_error, ..summary }
        };
        run.finish().map(|()| summary)
    }

    /// The final model's answers for the validation set, once it is clear that they mean something.
    fn validate(
        &self,
        learner: &Learner<Box<dyn Module>>,
        classifier: &Classifier,
        data: &DataLoaders,
        has_offsets: bool,
    ) -> Result<Option<Predictions>> {
        if !self.chooses() {
            refuse_runaway_ending(&learner.recorder)?;
        }
        let predictions = match (&data.valid, learner.last_validation()) {
            (None, _) => {
                let (stride, mut places) = (data.train.len().div_ceil(TRIAL_IMAGES), 0_usize..);
                let sample = data.train.filter(|_| places.next().is_some_and(|place| place % stride == 0))?;
                return refuse_runaway(&predict(classifier, &sample)?).map(|()| None);
            }
            (Some(valid), _) if self.chooses() || has_offsets => predict(classifier, valid)?,
            (_, Some(validation)) => validation.predictions.clone(),
            // The run resumed after its last epoch.
            (_, None) => learner.validate()?.predictions,
        };
        refuse_runaway(&predictions).map(|()| Some(predictions))
    }

    /// Whether the best epoch becomes the model.
    pub(super) fn chooses(&self) -> bool {
        self.keep_best || self.patience.is_some()
    }

    fn has_seen(&self, data: &DataLoaders) -> bool {
        !self.is_from_scratch() && data.is_scored_on_imagenet()
    }

    fn separator(&self) -> char {
        self.label_separator.unwrap_or(';')
    }

    fn start(&self) -> Result<Start> {
        if self.is_from_scratch() {
            return Ok(Start::Random(Architecture::named(&self.architecture)?));
        }
        let hub = Hub::from_environment();
        #[cfg(feature = "progress")]
        let hub = if self.quiet { hub } else { hub.on_progress(crate::progress::hub_listener()) };
        Ok(Start::Pretrained(Pretrained::load_from(&self.architecture, &hub)?.into()))
    }

    fn load(&self, mut block: DataBlock, start: &Start) -> Result<DataLoaders> {
        if let Start::Pretrained(pretrained) = start {
            let [height, width] = pretrained.size;
            let channels = if pretrained.mean.len() == 1 { Channels::Grey } else { Channels::Rgb };
            block = block.size(Size::new(width, height)).channels(channels);
        }
        block = self.size.into_iter().fold(block, DataBlock::size);
        block = self.label_separator.into_iter().fold(block, DataBlock::label_separator);
        block = block.batch_size(self.batch_size.unwrap_or(USUAL_BATCH));
        let mut data = block.augment(self.augment).seed(self.seed).workers(device_workers()).load()?;
        if self.batch_size.is_none() {
            // A handful of steps would teach nothing, however many images each held.
            data.train = data.train.with_batch_size((data.train.len() / 8).clamp(8, USUAL_BATCH))?;
        }
        check_size(data.preprocess().size)?;
        start.architecture().check_size([data.preprocess().size.height, data.preprocess().size.width])?;
        require(self.allow_seen_images || !self.has_seen(&data), || {
            "these images are from ImageNet, which pretrained weights have learned, so their score would be too \
             good; start from random weights (--from-scratch), or name the weights to use them anyway (--arch)"
                .into()
        })?;
        let is_skewed = data.problems.iter().any(|problem| problem.kind == ProblemKind::Imbalance);
        let balances = self.balanced.unwrap_or(is_skewed || data.train.is_balanced());
        data.train = if balances { data.train.balanced() } else { data.train.shuffled() };

        let (report, size) = (data.report(), data.preprocess().size);
        let (classes, train, valid) = (report.classes.len(), report.train_items, report.valid_items);
        self.note(format!("{classes} classes; {train} training and {valid} validation images at {size}"));
        Problem::summarise(&report.problems, EXAMPLES).into_iter().for_each(|line| self.note(line));
        if balances && self.balanced.is_none() {
            self.note("training draws the classes evenly, so that it learns the small ones too".into());
        }
        if data.train.requested_batch_size() > data.train.batch_size() {
            self.note(format!("batches hold {train} images, since there are no more"));
        }
        Ok(data)
    }

    /// The data to fit on, less the training images that choices are made on. If the best epoch is one of those
    /// choices, its images take the place of the validation set that is reported.
    fn set_aside(&self, data: &DataLoaders) -> Result<(DataLoaders, Option<SmallClasses>)> {
        let mut data = data.clone();
        let small_classes = SmallClasses::set_aside(&mut data.train);
        if let Some(SmallClasses { images, .. }) = &small_classes {
            let count = images.len();
            self.note(format!(
                "{count} training images are set aside to correct for small classes when training ends"
            ));
        }
        if self.chooses() {
            let (rest, choosing) = data.train.hold_out(CHOOSING_SHARE)?;
            let count = choosing.len();
            self.note(format!(
                "the best epoch is chosen on {count} of the training images, which the rows score"
            ));
            (data.train, data.valid) = (rest, Some(choosing));
        }
        Ok((data, small_classes))
    }

    fn learner(&self, data: DataLoaders, start: &Start) -> Result<Learner<Box<dyn Module>>> {
        let (is_multi_label, is_balanced) = (data.is_multi_label(), data.train.is_balanced());
        let (data, model): (_, Box<dyn Module>) = match start {
            Start::Pretrained(pretrained) => {
                let Learner { data, model, .. } = Learner::from_pretrained(data, pretrained)?;
                (data, Box::new(model))
            }
            Start::Random(architecture) => {
                let model = architecture.untrained(data.preprocess().channels.count(), data.classes().len());
                (TrainingData::standardized(data)?, model)
            }
        };
        let mut learner = Learner::new(data, model).metric(Accuracy).accumulate(self.accumulate);
        #[cfg(feature = "progress")]
        learner.console.replace(Box::new(crate::progress::Console::after_findings()));
        if is_multi_label {
            require(self.label_smoothing == 0.0, || {
                "label smoothing is for single labels; leave it out".into()
            })?;
            learner = learner.metric(F1);
        } else {
            learner = learner.loss(CrossEntropy::new().label_smoothing(self.label_smoothing));
        }
        learner = match self.mix {
            Some(Mix::MixUp) => learner.callback(MixUp::default()),
            Some(Mix::CutMix) => learner.callback(CutMix::default()),
            None => learner,
        };
        learner = self.clip.map(ClipGradients).into_iter().fold(learner, Learner::callback);
        learner = self.ema.map(Ema::new).into_iter().fold(learner, Learner::callback);
        // After the average, so that the statistics are those of the weights that are validated.
        learner = learner.callback(SettleNorms);
        if self.chooses() {
            let best = KeepBest::new();
            learner = learner.callback(if is_balanced { best.by(BalancedLoss) } else { best });
        }
        if let Some(epochs) = self.patience {
            let stopping = EarlyStopping::new(epochs.get());
            learner = learner.callback(if is_balanced { stopping.by(BalancedLoss) } else { stopping });
        }
        Ok(if self.quiet { learner.quiet() } else { learner })
    }

    fn announce(&self, Plan { epochs, rate, .. }: &Plan, start: &Start, data: &DataLoaders) {
        let what = match start {
            Start::Pretrained(pretrained) => format!("fine-tuning {}: epochs 1 +", pretrained.origin),
            Start::Random(architecture) => format!("training {architecture} from scratch: epochs"),
        };
        let (batch_size, device) = (data.train.batch_size(), Device::current());
        self.note(format!("{what} {epochs}, in batches of {batch_size}, rate {rate:.1e}, on {device}"));
    }

    fn classifier(
        &self,
        learner: &Learner<Box<dyn Module>>,
        start: &Start,
        data: &DataLoaders,
    ) -> Result<Classifier> {
        let mut description = Description::of(&learner.data)?;
        description.training_set = Some(digest(data.train.records().map(|record| record.hash)));
        description.label_separator = self.separator();
        if let Start::Pretrained(pretrained) = start {
            description.pretrained_from = Some(pretrained.origin.clone());
        }
        Classifier::new(&learner.model, description)
    }

    #[cfg_attr(not(feature = "progress"), expect(unused_variables))]
    fn note(&self, line: String) {
        #[cfg(feature = "progress")]
        if !self.quiet {
            crate::progress::note(line);
        }
    }
}

fn predict(classifier: &Classifier, images: &Loader) -> Result<Predictions> {
    Ok(classifier.evaluate(images)?.predictions().clone())
}
