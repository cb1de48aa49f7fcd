//! A model's answers beside the right ones.

use crate::Result;
use crate::data::Targets;
use crate::error::require;

/// In multi-label data, a class is chosen when its probability is above this.
const THRESHOLD: f32 = 0.5;

/// The probabilities that a model gave to each item of a set, and the right answers.
#[derive(Clone, Debug, PartialEq)]
pub struct Predictions {
    probabilities: Vec<f32>,
    targets: Targets,
    classes: usize,
}

impl Predictions {
    /// Pairs `[items, classes]` probabilities with their targets.
    pub fn new(probabilities: Vec<f32>, targets: Targets, classes: usize) -> Result<Self> {
        let fits = match &targets {
            Targets::Single(labels) => {
                labels.len() * classes == probabilities.len()
                    && labels.iter().all(|&label| (label as usize) < classes)
            }
            Targets::Multiple(marks) => {
                marks.len() == probabilities.len() && marks.len().is_multiple_of(classes)
            }
        };
        require(fits && !probabilities.is_empty(), || {
            format!(
                "the targets do not fit {} probabilities of {classes} classes; give a row for each item, and labels that count from 0",
                probabilities.len()
            )
        })?;
        Ok(Self { probabilities, targets, classes })
    }

    /// The number of items.
    pub fn items(&self) -> usize {
        self.probabilities.len() / self.classes
    }

    /// The number of classes.
    pub fn classes(&self) -> usize {
        self.classes
    }

    /// The right answers.
    pub fn targets(&self) -> &Targets {
        &self.targets
    }

    /// Whether an item may have any number of classes.
    pub fn is_multi_label(&self) -> bool {
        matches!(self.targets, Targets::Multiple(_))
    }

    /// The probability of each class for one item.
    pub fn probabilities(&self, item: usize) -> &[f32] {
        &self.probabilities[item * self.classes..][..self.classes]
    }

    /// The model's answer for one item: the likeliest class or, in multi-label data, all above one half.
    pub fn chosen(&self, item: usize) -> Vec<usize> {
        chosen_classes(self.probabilities(item), self.is_multi_label())
    }

    /// The model's probability that its answer for one item is right in full.
    pub fn confidence(&self, item: usize) -> f32 {
        confidence(self.probabilities(item), self.is_multi_label())
    }

    /// The right answer for one item.
    pub fn actual(&self, item: usize) -> Vec<usize> {
        (0..self.classes).filter(|&class| self.has(item, class)).collect()
    }

    /// Whether an item truly is of a class.
    pub fn has(&self, item: usize, class: usize) -> bool {
        match &self.targets {
            Targets::Single(labels) => labels[item] as usize == class,
            Targets::Multiple(marks) => marks[item * self.classes + class] != 0,
        }
    }

    /// Whether the answer for one item is right in full.
    pub fn is_right(&self, item: usize) -> bool {
        self.chosen(item) == self.actual(item)
    }

    /// The cross-entropy of one item or, in multi-label data, its mean binary cross-entropy.
    pub fn loss(&self, item: usize) -> f64 {
        let surprise = |probability: f32| -f64::from(probability.max(f32::MIN_POSITIVE)).ln();
        let probabilities = self.probabilities(item);
        match &self.targets {
            Targets::Single(labels) => surprise(probabilities[labels[item] as usize]),
            Targets::Multiple(_) => {
                super::mean(probabilities.iter().enumerate().map(|(class, &probability)| {
                    surprise(if self.has(item, class) { probability } else { 1.0 - probability })
                }))
            }
        }
    }

    /// Moves each probability a `share` of the way to that of `other`, which is about the same items.
    pub(crate) fn blend(&mut self, other: &Self, share: f32) {
        for (own, other) in self.probabilities.iter_mut().zip(&other.probabilities) {
            *own += share * (other - *own);
        }
    }
}

/// The probability of the [chosen classes](chosen_classes), all together.
pub(crate) fn confidence(probabilities: &[f32], is_multi_label: bool) -> f32 {
    if is_multi_label {
        probabilities.iter().map(|&probability| probability.max(1.0 - probability)).product()
    } else {
        probabilities.iter().copied().fold(0.0, f32::max)
    }
}

/// The classes that some probabilities amount to. Of equally likely ones, the first is the likeliest.
pub(crate) fn chosen_classes(probabilities: &[f32], is_multi_label: bool) -> Vec<usize> {
    let classes = 0..probabilities.len();
    if is_multi_label {
        classes.filter(|&class| probabilities[class] > THRESHOLD).collect()
    } else {
        Vec::from_iter(
            classes.min_by(|&first, &second| probabilities[second].total_cmp(&probabilities[first])),
        )
    }
}
