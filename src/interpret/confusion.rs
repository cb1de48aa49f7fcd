//! Which classes are taken for which.

use std::collections::BTreeMap;

use crate::metrics::Predictions;

/// A cell of the [`ConfusionMatrix`] that is not empty.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Confusion {
    /// The number of the class that the images have.
    pub actual: usize,
    /// The number of the class that they were taken for, which may be the same.
    pub predicted: usize,
    /// Their places in the [`Predictions`].
    pub items: Vec<usize>,
}

/// The cells that are not empty, row by row.
pub(super) fn confusions(predictions: &Predictions) -> Vec<Confusion> {
    let mut cells: BTreeMap<(usize, usize), Vec<usize>> = BTreeMap::new();
    for item in 0..predictions.items() {
        let chosen = predictions.chosen(item);
        for actual in predictions.actual(item) {
            let is_found = chosen.contains(&actual);
            let counts_for =
                |&&class: &&usize| if is_found { class == actual } else { !predictions.has(item, class) };
            for &class in chosen.iter().filter(counts_for) {
                cells.entry((actual, class)).or_default().push(item);
            }
        }
    }
    cells.into_iter().map(|((actual, predicted), items)| Confusion { actual, predicted, items }).collect()
}

/// How often each class was taken for each.
///
/// In multi-label data, a class that was found counts on the diagonal, and one that was missed counts against
/// each class that was wrongly given to the same image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfusionMatrix {
    /// The class names.
    pub classes: Vec<String>,
    /// `counts[actual][predicted]`.
    pub counts: Vec<Vec<usize>>,
}

impl ConfusionMatrix {
    /// Counts `predictions`.
    ///
    /// # Panics
    /// Unless there is a name for each class.
    #[track_caller]
    pub fn new(predictions: &Predictions, classes: &[impl ToString]) -> Self {
        let count = predictions.classes();
        assert!(classes.len() == count, "there are {} names for {count} classes", classes.len());
        let mut counts = vec![vec![0; count]; count];
        for Confusion { actual, predicted, items } in confusions(predictions) {
            counts[actual][predicted] = items.len();
        }
        Self { classes: classes.iter().map(ToString::to_string).collect(), counts }
    }

    /// Each `(actual, predicted, count)` off the diagonal, the most frequent first.
    pub fn most_confused(&self) -> Vec<(&str, &str, usize)> {
        let mut pairs = Vec::new();
        for (actual, row) in self.classes.iter().zip(&self.counts) {
            let cells =
                self.classes.iter().zip(row).filter(|&(predicted, &count)| predicted != actual && count > 0);
            pairs.extend(cells.map(|(predicted, &count)| (actual.as_str(), predicted.as_str(), count)));
        }
        pairs.sort_by_key(|&(_, _, count)| std::cmp::Reverse(count));
        pairs
    }
}
