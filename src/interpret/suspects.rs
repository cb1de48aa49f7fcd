//! Images whose labels the model firmly disputes.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use serde::Serialize;

use super::{Interpretation, names};
use crate::data::{Loader, TensorBatch};
use crate::nn::Weights;
use crate::train::{Callback, Memory, Training};
use crate::{Result, Tensor};

/// A label is suspect if the model finds a rival likelier by this factor times the number of other classes. These
/// are the odds at which a model would settle if a quarter of all labels were random slips.
const SUSPECT_ODDS: f32 = 3.0;

/// The name of the tallies in a checkpoint.
const TALLIES: &str = "tallies";

/// An image that is probably mislabelled, or else very hard.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Suspect {
    /// Its index, for [`Loader::item`] and [`Loader::image`].
    #[serde(skip)]
    pub index: usize,
    /// Its [name](crate::data::Item::name).
    pub file: String,
    /// Its class names.
    pub actual: Vec<String>,
    /// The model's own label. In multi-label data, the most disputed class is added or taken away.
    pub suggested: Vec<String>,
    /// The label's logit less its strongest rival's: at −4.6, the model finds the rival 100 times as likely.
    pub margin: f32,
}

impl Interpretation {
    /// The images that are probably mislabelled, the most suspect first. The model must not have trained on
    /// them, or it may have learned their labels by heart; for those that it has, see [`LabelMargins`].
    pub fn suspects(&self) -> Vec<Suspect> {
        let margins = self.loader.indices().iter().enumerate().filter_map(|(item, &index)| {
            Some((index, margin(&self.loader, index, &self.predictions.logits(item))?))
        });
        suspects(&self.loader, margins)
    }
}

/// A callback that finds mislabelled training images from the outputs that training computes anyway.
///
/// A model learns a wrong label late, against all that the other images teach it, so such an image's margin
/// stays low for long (Pleiss et al., 2020). This averages each image's margin, weighted by the number of the
/// step, since the first steps know nothing. Blended images, as from [`MixUp`](crate::train::MixUp), blur it.
///
/// ```no_run
/// # use tapetum::{interpret::LabelMargins, prelude::*};
/// let (data, margins) = (DataBlock::images("pets").load()?, LabelMargins::default());
/// Learner::pretrained(data.clone(), "resnet34")?.callback(margins.clone()).fine_tune(2)?;
/// for suspect in margins.suspects(&data.train) {
///     println!("{} may be {:?}", suspect.file, suspect.suggested);
/// }
/// # Ok::<(), tapetum::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct LabelMargins {
    /// By index. Clones share them.
    tallies: Rc<RefCell<Vec<Tally>>>,
    /// The indices of the batches whose outputs are still to come.
    batches: VecDeque<Vec<usize>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    weight: f32,
    weighted_margin: f32,
    /// The class that leads a majority vote among the rivals, which needs no count for each class.
    rival: usize,
    lead: f32,
}

#[derive(Clone, Copy)]
struct Margin {
    size: f32,
    rival: usize,
}

impl LabelMargins {
    /// The images of `train` that are probably mislabelled, the most suspect first.
    pub fn suspects(&self, train: &Loader) -> Vec<Suspect> {
        let tallies = self.tallies.borrow();
        let margins = train.indices().iter().filter_map(|&index| {
            let tally = tallies.get(index).filter(|tally| tally.weight > 0.0)?;
            Some((index, Margin { size: tally.weighted_margin / tally.weight, rival: tally.rival }))
        });
        suspects(train, margins)
    }

    /// Counts one answer for the image at `index`.
    pub(crate) fn record(&self, loader: &Loader, index: usize, logits: &[f32], weight: f32) {
        let Some(margin) = margin(loader, index, logits) else { return };
        let mut tallies = self.tallies.borrow_mut();
        let length = tallies.len().max(index + 1);
        tallies.resize(length, Tally::default());
        tallies[index].add(margin, weight);
    }
}

impl Tally {
    fn add(&mut self, Margin { size, rival }: Margin, weight: f32) {
        self.weight += weight;
        self.weighted_margin += weight * size;
        self.lead += if rival == self.rival { weight } else { -weight };
        if self.lead < 0.0 {
            (self.rival, self.lead) = (rival, -self.lead);
        }
    }
}

impl Callback for LabelMargins {
    fn before_fit(&mut self, _: &mut Training) -> Result<()> {
        self.batches.clear();
        Ok(())
    }

    fn before_batch(&mut self, _: &mut Training, batch: &mut TensorBatch) -> Result<()> {
        self.batches.push_back(batch.indices.clone());
        Ok(())
    }

    fn after_step(&mut self, training: &mut Training, outputs: &Tensor) -> Result<()> {
        let (loader, step) = (&training.data.image_source()?.0.train, training.recorder.steps.len());
        // On the host, since a plan of its own would cost more than these few numbers.
        for (index, logits) in
            self.batches.pop_front().into_iter().flatten().zip(outputs.to_vec()?.chunks(outputs.size(1)))
        {
            self.record(loader, index, logits, step as f32);
        }
        Ok(())
    }

    fn memory(&self) -> Option<Memory> {
        let row = |tally: &Tally| [tally.weight, tally.weighted_margin, tally.rival as f32, tally.lead];
        let numbers = Vec::from_iter(self.tallies.borrow().iter().flat_map(row));
        let tallies =
            (!numbers.is_empty()).then(|| (TALLIES.into(), Tensor::new(&numbers, &[numbers.len()])));
        Some(Memory::new((), Weights::from_iter(tallies)))
    }

    fn recall(&mut self, memory: Memory) -> Result<()> {
        let numbers = memory.tensors.get(TALLIES).map(Tensor::to_vec).transpose()?.unwrap_or_default();
        let tally = |&[weight, weighted_margin, rival, lead]: &[f32; 4]| Tally {
            weight,
            weighted_margin,
            rival: rival as usize,
            lead,
        };
        self.tallies.replace(numbers.as_chunks().0.iter().map(tally).collect());
        Ok(())
    }
}

/// `None` if there is no other class to be a rival.
fn margin(loader: &Loader, index: usize, logits: &[f32]) -> Option<Margin> {
    let labels = loader.labels(index);
    let against = |(rival, &logit): (usize, &f32)| {
        let size = match (loader.is_multi_label(), labels.contains(&(rival as u32))) {
            (true, true) => logit,
            (true, false) => -logit,
            (false, true) => return None,
            (false, false) => logits[labels[0] as usize] - logit,
        };
        Some(Margin { size, rival })
    };
    logits.iter().enumerate().filter_map(against).min_by(|first, second| first.size.total_cmp(&second.size))
}

fn suspects(loader: &Loader, margins: impl Iterator<Item = (usize, Margin)>) -> Vec<Suspect> {
    let suspect = |(index, Margin { size, rival }): (usize, Margin)| {
        let has = |class: usize| loader.labels(index).contains(&(class as u32));
        let is_suggested = |&class: &usize| (class == rival) != (loader.is_multi_label() && has(class));
        let classes = || 0..loader.classes().len();
        Suspect {
            index,
            file: loader.item(index).name().to_owned(),
            actual: names(loader, classes().filter(|&class| has(class))),
            suggested: names(loader, classes().filter(is_suggested)),
            margin: size,
        }
    };
    let limit = -(SUSPECT_ODDS * (loader.classes().len() - 1).max(1) as f32).ln();
    let mut suspects = Vec::from_iter(margins.filter(|(_, margin)| margin.size < limit).map(suspect));
    suspects.sort_by(|first, second| first.margin.total_cmp(&second.margin));
    suspects
}
