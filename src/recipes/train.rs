//! From data to a finished run.

use std::time::Instant;

use super::recipe::check_size;
use super::run_folder::digest;
use super::{LearningRate, Mix, Recipe, RunFolder, Scores, TrainingSummary};
use crate::data::{Channels, DataBlock, DataLoaders, Loader, Problem, Size, TrainingData, device_workers};
use crate::error::require;
use crate::metrics::{Accuracy, F1};
use crate::models::{Architecture, Hub, Pretrained};
use crate::nn::{CrossEntropy, Module};
use crate::train::{
    ClipGradients, CutMix, EarlyStopping, Ema, FINE_TUNE_RATE, KeepBest, MixUp, Phase, Schedule, SettleNorms,
};
use crate::{Classifier, Description, Device, Learner, Result, set_seed};

/// The default epochs and peak rate.
const FINE_TUNING: (usize, f64) = (3, FINE_TUNE_RATE);
const FROM_SCRATCH: (usize, f64) = (20, 3e-3);

const USUAL_BATCH: usize = 64;

/// The fewest steps that the default epochs make.
const FEWEST_STEPS: usize = 60;

/// A loss that no model reaches unless its weights have run away: the right class gets under 10⁻⁴³.
const RUNAWAY_LOSS: f64 = 100.0;

/// The share of the training images that the best epoch is chosen on.
const CHOOSING_SHARE: f64 = 0.1;

/// The examples shown of each kind of problem in the data.
const EXAMPLES: usize = 3;

/// The weights that a run starts from.
enum Start {
    Pretrained(Box<Pretrained>),
    Random(Architecture),
}

impl Recipe {
    /// Trains on `block`, scores the result, and fills `run`.
    ///
    /// The block says where the images are, and how they are labelled, split and resized. The recipe sets its
    /// size, batch size, augmentation and seed.
    pub fn train(&self, block: DataBlock, run: &RunFolder) -> Result<TrainingSummary> {
        let began = Instant::now();
        self.check()?;
        let start = self.start()?;
        let data = self.load(block, &start)?;
        let chooses = self.keep_best || self.patience.is_some();
        let fitted = if chooses { self.with_choosing_set(&data)? } else { data.clone() };

        set_seed(self.seed);
        let mut learner = self.learner(fitted.clone(), &start)?;
        if chooses {
            learner = learner.callback(KeepBest::new());
        }
        let (epochs, rate) = self.schedule(&mut learner, &start)?;
        match start {
            Start::Pretrained(_) => learner.fit_phases(&Phase::fine_tune(epochs, rate))?,
            Start::Random(_) => learner.fit_phases(&[Phase::new(epochs, rate, Schedule::ONE_CYCLE)])?,
        }

        if learner.last_validation().is_some_and(|validation| validation.loss > RUNAWAY_LOSS) {
            self.note(
                "the validation loss has run away, so this model is of little use; try a lower learning rate"
                    .into(),
            );
        }
        let classifier = self.classifier(&learner, &start, &data)?;
        let score =
            |loader: &Loader| classifier.evaluate(loader).map(|found| Scores::of(found.predictions()));
        let valid = match learner.last_validation() {
            Some(validation) if !chooses => Some(Scores::of(&validation.predictions)),
            _ => data.valid.as_ref().map(score).transpose()?,
        };
        let test = data.test.as_ref().map(score).transpose()?;
        let summary = TrainingSummary {
            classes: data.classes().clone(),
            train_items: fitted.train.len(),
            valid_items: data.report().valid_items,
            left_out: data.report().left_out,
            valid: valid.unwrap_or_default(),
            test,
            epochs: learner.recorder.epochs.len(),
            rate,
            seconds: began.elapsed().as_secs_f64(),
            model: run.model_path(),
            recipe: self.clone(),
        };
        run.finish(&classifier, &data, &learner.recorder, &summary)?;
        Ok(summary)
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

        let (report, size) = (data.report(), data.preprocess().size);
        let (classes, train, valid) = (report.classes.len(), report.train_items, report.valid_items);
        self.note(format!("{classes} classes; {train} training and {valid} validation images at {size}"));
        Problem::summarise(&report.problems, EXAMPLES).into_iter().for_each(|line| self.note(line));
        if data.train.requested_batch_size() > data.train.batch_size() {
            self.note(format!("batches hold {train} images, since there are no more"));
        }
        Ok(data)
    }

    /// The same data, validating on some of the training images in place of those that are reported.
    fn with_choosing_set(&self, data: &DataLoaders) -> Result<DataLoaders> {
        let (rest, choosing) = data.train.hold_out(CHOOSING_SHARE)?;
        self.note(format!(
            "the best epoch is chosen on {} of the training images, which the rows score",
            choosing.len()
        ));
        let mut data = data.clone();
        (data.train, data.valid) = (rest, Some(choosing));
        Ok(data)
    }

    fn learner(&self, data: DataLoaders, start: &Start) -> Result<Learner<Box<dyn Module>>> {
        let is_multi_label = data.is_multi_label();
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
        let mut learner =
            Learner::new(data, model).callback(SettleNorms).metric(Accuracy).accumulate(self.accumulate);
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
        learner = self
            .patience
            .map(|epochs| EarlyStopping::new(epochs.get()))
            .into_iter()
            .fold(learner, Learner::callback);
        Ok(if self.quiet { learner.quiet() } else { learner })
    }

    /// The epochs and the peak rate.
    fn schedule(&self, learner: &mut Learner<Box<dyn Module>>, start: &Start) -> Result<(usize, f64)> {
        let ((usual_epochs, usual_rate), what) = match start {
            Start::Pretrained(pretrained) => {
                (FINE_TUNING, format!("fine-tuning {}: epochs 1 +", pretrained.origin))
            }
            Start::Random(architecture) => {
                (FROM_SCRATCH, format!("training {architecture} from scratch: epochs"))
            }
        };
        let rate = match self.rate {
            LearningRate::Usual => usual_rate,
            LearningRate::Auto => learner.lr_find()?.valley(),
            LearningRate::Fixed(rate) => rate,
        };
        let (batches, batch_size) = (learner.data.train().batch_count(), learner.data.train().batch_size());
        let epochs = self.epochs.unwrap_or(usual_epochs.max(FEWEST_STEPS.div_ceil(batches)));
        self.note(format!(
            "{what} {epochs}, in batches of {batch_size}, rate {rate:.1e}, on {}",
            Device::current()
        ));
        Ok((epochs, rate))
    }

    fn classifier(
        &self,
        learner: &Learner<Box<dyn Module>>,
        start: &Start,
        data: &DataLoaders,
    ) -> Result<Classifier> {
        let mut description = Description::of(&learner.data)?;
        description.training_set = Some(digest(data.train.records().map(|record| record.hash)));
        description.label_separator = self.label_separator.unwrap_or(description.label_separator);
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
