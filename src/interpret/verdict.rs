//! How good a model is, and how well that is known.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Interpretation;
use crate::metrics::{Accuracy, BalancedAccuracy, F1, Metric};

/// The normal quantile of a two-sided 95% interval.
const QUANTILE: f64 = 1.959_963_984_540_054;

/// A model's accuracy, beside what it takes to judge it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The number of images.
    pub items: usize,
    /// [`Accuracy`].
    pub accuracy: f64,
    /// Wilson's 95% interval for it, which takes the images for independent draws.
    pub interval: [f64; 2],
    /// The accuracy of always giving the set's most frequent label.
    pub baseline: f64,
    /// That label: one class, unless the data is multi-label.
    pub baseline_label: Vec<String>,
    /// [`BalancedAccuracy`].
    pub balanced_accuracy: f64,
    /// [`F1`].
    pub f1: f64,
}

/// How one class fared. A score with nothing to divide by is `None`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ClassScores {
    /// Its name.
    pub class: String,
    /// The images that are of it.
    pub items: usize,
    /// The share of the images put in it that belong there.
    pub precision: Option<f64>,
    /// The share of its images that were found.
    pub recall: Option<f64>,
    /// The harmonic mean of the two.
    pub f1: Option<f64>,
}

impl Interpretation {
    /// The accuracy, with its interval and the baseline to beat.
    pub fn verdict(&self) -> Verdict {
        let (predictions, items) = (&self.predictions, self.predictions.items());
        let mut counts: BTreeMap<Vec<usize>, usize> = BTreeMap::new();
        (0..items).for_each(|item| *counts.entry(predictions.actual(item)).or_default() += 1);
        let (label, count) =
            counts.into_iter().rev().max_by_key(|&(_, count)| count).expect("no set is empty");
        let accuracy = Accuracy.measure(predictions);
        Verdict {
            items,
            accuracy,
            interval: wilson_interval(accuracy, items as f64),
            baseline: count as f64 / items as f64,
            baseline_label: super::names(&self.loader, label),
            balanced_accuracy: BalancedAccuracy.measure(predictions),
            f1: F1.measure(predictions),
        }
    }

    /// The precision, recall and F1 score of each class, in the classes' order.
    pub fn class_scores(&self) -> Vec<ClassScores> {
        let classes = self.loader.classes().iter().zip(self.predictions.class_counts());
        let scores = classes.map(|(class, counts)| ClassScores {
            class: class.clone(),
            items: counts.actual,
            precision: (counts.chosen > 0).then(|| counts.precision()),
            recall: (counts.actual > 0).then(|| counts.recall()),
            f1: (counts.actual + counts.chosen > 0).then(|| counts.f1()),
        });
        scores.collect()
    }
}

fn wilson_interval(share: f64, items: f64) -> [f64; 2] {
    let spread = QUANTILE * QUANTILE / items;
    let reach = (spread * share * (1.0 - share) + spread * spread / 4.0).sqrt();
    [-reach, reach].map(|side| ((share + spread / 2.0 + side) / (1.0 + spread)).clamp(0.0, 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values are SciPy's `binomtest(right, items).proportion_ci(method="wilson")`.
    #[test]
    fn intervals_are_scipys() {
        for (right, items, expected) in
            [(81.0, 263.0, [0.2553, 0.3662]), (15.0, 148.0, [0.0624, 0.1605]), (0.0, 20.0, [0.0, 0.1611])]
        {
            assert_eq!(wilson_interval(right / items, items).map(|end| (end * 1e4).round() / 1e4), expected);
        }
    }
}
