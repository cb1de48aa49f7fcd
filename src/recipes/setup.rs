//! What a recipe makes ready before it trains: weights, data and a learner.

use super::head_first::under_head;
use super::judging::BalancedLoss;
use super::recipe::check_size;
use super::small_classes::SmallClasses;
use super::split_table::digest;
use super::{Method, Mix, Recipe};
use crate::data::{
    Channels, DataBlock, DataLoaders, Loader, Problem, ProblemKind, Size, TrainingData, device_workers,
};
use crate::error::require;
use crate::metrics::{Accuracy, F1};
use crate::models::{Architecture, Hub, Pretrained};
use crate::nn::{CrossEntropy, Linear, Module};
use crate::train::{ClipGradients, CutMix, EarlyStopping, Ema, KeepBest, MixUp, SettleNorms};
use crate::{Classifier, Description, Learner, Result, Team};

pub(super) type AnyLearner = Learner<Box<dyn Module>>;

const USUAL_BATCH: usize = 64;

/// A short fine-tuning gains from more steps, and a transformer's batch takes much memory.
const HEAD_FIRST_BATCH: usize = 32;

/// In a large team the default batch grows, since batch norm sees only one process's images.
const FEWEST_FOR_A_PROCESS: usize = 4;

/// The most that a side is enlarged. More costs much time, and gains little.
const MOST_ENLARGING: f64 = 6.0;

/// The most that the model's input is wider than high, or higher than wide.
const MOST_ASPECT: f64 = 4.0;

/// The share of the training images that the best epoch is chosen on.
const CHOOSING_SHARE: f64 = 0.1;

/// The examples shown of each kind of problem in the data.
const EXAMPLES: usize = 3;

/// The weights that a run starts from.
pub(super) enum Start {
    Pretrained(Box<Pretrained>),
    Random(Architecture),
}

impl Start {
    pub fn architecture(&self) -> Architecture {
        match self {
            Self::Pretrained(pretrained) => pretrained.architecture,
            Self::Random(architecture) => *architecture,
        }
    }
}

/// The training images, less those that choices are made on.
pub(super) struct Sets {
    whole: Loader,
    /// What the epochs train on and score.
    pub fitted: DataLoaders,
    /// Whether `fitted` scores a share of the training images, and not the validation set that is reported.
    pub chooses: bool,
    pub small_classes: Option<SmallClasses>,
}

impl Sets {
    /// All that a head may learn from: the images that are fitted, and those that are chosen on.
    pub fn head_images(&self) -> &Loader {
        &self.whole
    }

    /// Moves a `share` of the training images into the place of the validation set.
    fn choose_on(&mut self, share: f64) -> Result<()> {
        let (rest, choosing) = self.fitted.train.hold_out(share)?;
        (self.fitted.train, self.fitted.valid, self.chooses) = (rest, Some(choosing), true);
        Ok(())
    }
}

impl Recipe {
    pub(super) fn has_seen(&self, data: &DataLoaders) -> bool {
        self.method() != Method::FromScratch && data.is_scored_on_imagenet()
    }

    pub(super) fn start(&self) -> Result<Start> {
        if self.method() == Method::FromScratch {
            return Ok(Start::Random(Architecture::named(self.architecture())?));
        }
        let hub = Hub::from_environment();
        #[cfg(feature = "progress")]
        let hub = if self.quiet { hub } else { hub.on_progress(crate::progress::hub_listener()) };
        Ok(Start::Pretrained(Pretrained::load_from(self.architecture(), &hub)?.into()))
    }

    pub(super) fn load(&self, mut block: DataBlock, start: &Start) -> Result<DataLoaders> {
        let is_head_first = self.method() == Method::HeadFirst;
        if let Start::Pretrained(pretrained) = start {
            let ([height, width], architecture) = (pretrained.size, pretrained.architecture);
            let channels = if pretrained.mean.len() == 1 { Channels::Grey } else { Channels::Rgb };
            block = if is_head_first {
                block
                    .channels(channels)
                    .plain_first()
                    .whole_frame(move |sizes| frame(architecture, width * height, sizes))
            } else {
                block.channels(channels).size(Size::new(width, height))
            };
        }
        block = self.size.into_iter().fold(block, DataBlock::size);
        block = self.label_separator.into_iter().fold(block, DataBlock::label_separator);
        let usual_batch = if is_head_first { HEAD_FIRST_BATCH } else { USUAL_BATCH };
        block = block.batch_size(self.batch_size.unwrap_or(usual_batch));
        let mut data = block.augment(self.augment).seed(self.seed).workers(device_workers()).load()?;
        if self.batch_size.is_none() {
            let fewest = FEWEST_FOR_A_PROCESS * Team::current().size();
            // A handful of steps would teach nothing, however many images each held.
            data.train =
                data.train.with_batch_size((data.train.len() / 8).clamp(8, usual_batch).max(fewest))?;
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

    pub(super) fn set_aside(&self, data: &DataLoaders) -> Result<Sets> {
        let mut fitted = data.clone();
        let small_classes = SmallClasses::set_aside(&mut fitted.train);
        if let Some(SmallClasses { images, .. }) = &small_classes {
            let count = images.len();
            self.note(format!(
                "{count} training images are set aside to correct for small classes when training ends"
            ));
        }
        let mut sets = Sets { whole: fitted.train.clone(), fitted, chooses: false, small_classes };
        if let Some(share) = self.comparing_share(sets.fitted.train.len()) {
            // It fails only if each class is one group, and then nothing is compared.
            sets.choose_on(share)
                .or_else(|cause| if self.keeps_best_epoch() { Err(cause) } else { Ok(()) })?;
        } else if self.keeps_best_epoch() && self.trains_everything(sets.whole.len()) {
            sets.choose_on(CHOOSING_SHARE)?;
        }
        if let Some(choosing) = sets.fitted.valid.as_ref().filter(|_| sets.chooses && self.keeps_best_epoch())
        {
            let count = choosing.len();
            self.note(format!(
                "the best epoch is chosen on {count} of the training images, which the rows score"
            ));
        }
        Ok(sets)
    }

    pub(super) fn learner(&self, data: DataLoaders, start: &Start) -> Result<AnyLearner> {
        let (is_multi_label, is_balanced) = (data.is_multi_label(), data.train.is_balanced());
        let (data, model): (_, Box<dyn Module>) = match start {
            Start::Pretrained(pretrained) if self.method() == Method::HeadFirst => {
                let head = Linear::new(pretrained.features(), data.classes().len());
                (Learner::from_pretrained(data, pretrained)?.data, under_head(pretrained, head))
            }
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
        if self.keeps_best_epoch() {
            let best = KeepBest::new();
            learner = learner.callback(if is_balanced { best.by(BalancedLoss) } else { best });
        }
        if let Some(epochs) = self.patience {
            let stopping = EarlyStopping::new(epochs.get());
            learner = learner.callback(if is_balanced { stopping.by(BalancedLoss) } else { stopping });
        }
        Ok(if self.quiet { learner.quiet() } else { learner })
    }

    pub(super) fn classifier(
        &self,
        learner: &AnyLearner,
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
}

/// The input size for images of these `sizes`, the smallest first, and for weights that were trained on `area` pixels.
fn frame(architecture: Architecture, area: usize, sizes: &[Size]) -> Size {
    let aspects = sizes.iter().map(|size| size.width as f64 / size.height as f64);
    let (narrowest, widest) = aspects.fold((f64::MAX, 0.0), |(low, high), one| (one.min(low), one.max(high)));
    // The shape in their range that is nearest to a square, so that a mix of wide and tall images gets a square.
    let aspect = 1_f64.clamp(narrowest, widest).clamp(1.0 / MOST_ASPECT, MOST_ASPECT);
    let area = (area as f64).min(sizes[sizes.len() / 2].area() as f64 * MOST_ENLARGING.powi(2));
    let side = |ratio: f64| {
        architecture.fitting_side(((area * ratio).sqrt().round() as usize).max(super::SMALLEST_SIDE))
    };
    Size::new(side(aspect), side(1.0 / aspect))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frame_has_the_images_shape_and_enlarges_small_ones_six_times() {
        let frame = |sizes: &[(usize, usize)]| {
            let sizes = Vec::from_iter(sizes.iter().copied().map(Size::from));
            frame(Architecture::named("dinov2_small").unwrap(), 224 * 224, &sizes).to_string()
        };
        assert_eq!(frame(&[(1920, 1080), (4000, 2000)]), "308x168");
        assert_eq!(frame(&[(4000, 3000), (3000, 4000)]), "224x224");
        assert_eq!(frame(&[(100, 5000)]), "112x448");
        assert_eq!(frame(&[(28, 28)]), "168x168");
    }
}
