//! Scores in which each class counts the same, however few items it has.

use super::{Predictions, mean, metric};

/// How one class fared. A score with nothing to divide by is 0, as in scikit-learn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClassCounts {
    /// Items that are of the class.
    pub actual: usize,
    /// Items that the model put in it.
    pub chosen: usize,
    /// Items that are both.
    pub right: usize,
}

impl ClassCounts {
    /// The share of the items put in the class that belong there.
    pub fn precision(&self) -> f64 {
        self.right as f64 / self.chosen.max(1) as f64
    }

    /// The share of the class's items that were found.
    pub fn recall(&self) -> f64 {
        self.right as f64 / self.actual.max(1) as f64
    }

    /// The harmonic mean of precision and recall.
    pub fn f1(&self) -> f64 {
        2.0 * self.right as f64 / (self.actual + self.chosen).max(1) as f64
    }
}

impl Predictions {
    /// How each class fared.
    pub fn class_counts(&self) -> Vec<ClassCounts> {
        let mut counts = vec![ClassCounts::default(); self.classes()];
        for item in 0..self.items() {
            self.actual(item).into_iter().for_each(|class| counts[class].actual += 1);
            for class in self.chosen(item) {
                counts[class].chosen += 1;
                counts[class].right += usize::from(self.has(item, class));
            }
        }
        counts
    }

    /// The mean of `score` over the classes that occur in the right answers or in the model's.
    fn macro_mean(&self, score: fn(&ClassCounts) -> f64) -> f64 {
        mean(self.class_counts().iter().filter(|counts| counts.actual + counts.chosen > 0).map(score))
    }
}

metric! {
    /// The mean of each class's [precision](ClassCounts::precision).
    Precision, "precision", HigherIsBetter,
    |predictions| predictions.macro_mean(ClassCounts::precision)
}

metric! {
    /// The mean of each class's [recall](ClassCounts::recall).
    Recall, "recall", HigherIsBetter,
    |predictions| predictions.macro_mean(ClassCounts::recall)
}

metric! {
    /// The mean of each class's [F1 score](ClassCounts::f1).
    F1, "f1", HigherIsBetter,
    |predictions| predictions.macro_mean(ClassCounts::f1)
}

metric! {
    /// The mean recall of the classes that the set holds: the accuracy if they were all as large.
    BalancedAccuracy, "balanced_accuracy", HigherIsBetter,
    |predictions| mean(predictions.class_counts().iter().filter(|counts| counts.actual > 0).map(ClassCounts::recall))
}
