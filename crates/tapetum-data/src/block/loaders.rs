//! What a block gives.

use std::path::PathBuf;
use std::sync::Arc;

use regex::Regex;
use serde::Serialize;

use crate::{Classes, Loader, Preprocess, Problem, Workers};

/// The loaders of one data set, and what was found on the way to them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DataLoaders {
    /// Shuffled and augmented, with a short last batch dropped.
    pub train: Loader,
    /// In order, with nothing dropped. `None` only after [`Split::none`](crate::Split::none).
    pub valid: Option<Loader>,
    /// The labelled test set, if the data has one.
    pub test: Option<Loader>,
    /// The images in a test folder that has no labels.
    pub unlabelled: Vec<PathBuf>,
    /// The files that are not images.
    pub ignored: Vec<PathBuf>,
    /// The findings, sorted by kind. The user should see at least their [summary](Problem::summarise).
    pub problems: Vec<Problem>,
}

/// The counts and findings of a data set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The class names.
    pub classes: Classes,
    /// Images in the training set.
    pub train_items: usize,
    /// Images in the validation set.
    pub valid_items: usize,
    /// Labelled images in the test set.
    pub test_items: usize,
    /// Training images in each class.
    pub train_counts: Vec<usize>,
    /// Validation images in each class.
    pub valid_counts: Vec<usize>,
    /// Images and rows that are in no set because of a problem.
    pub left_out: usize,
    /// Files that are not images.
    pub ignored_files: usize,
    /// The findings, sorted by kind.
    pub problems: Vec<Problem>,
}

impl DataLoaders {
    /// The class names.
    pub fn classes(&self) -> &Classes {
        self.train.classes()
    }

    /// What validation does to an image, for the model file to store.
    pub fn preprocess(&self) -> &Preprocess {
        self.train.preprocess()
    }

    /// Whether an image may have any number of classes.
    pub fn is_multi_label(&self) -> bool {
        self.train.is_multi_label()
    }

    /// Whether most images that are scored bear the names of ImageNet's training files, as in Imagenette and
    /// Stanford Dogs. Nearly all pretrained weights have learned those very images.
    pub fn is_scored_on_imagenet(&self) -> bool {
        let pattern = Regex::new(r"(^|/)n[0-9]{8}_[0-9]+\.[^/]+$").expect("the pattern is valid");
        [&self.valid, &self.test].into_iter().flatten().any(|set| {
            let names = set.indices().iter().map(|&index| set.item(index).name());
            2 * names.filter(|name| pattern.is_match(name)).count() > set.len()
        })
    }

    /// The same loaders, running their parallel work on `workers`.
    pub fn with_workers(mut self, workers: Arc<dyn Workers>) -> Self {
        for loader in [Some(&mut self.train), self.valid.as_mut(), self.test.as_mut()].into_iter().flatten() {
            *loader = loader.with_workers(Arc::clone(&workers));
        }
        self
    }

    /// The counts and findings.
    pub fn report(&self) -> Report {
        Report {
            classes: self.classes().clone(),
            train_items: self.train.len(),
            valid_items: self.valid.as_ref().map_or(0, Loader::len),
            test_items: self.test.as_ref().map_or(0, Loader::len),
            train_counts: self.train.class_counts(),
            valid_counts: self
                .valid
                .as_ref()
                .map_or_else(|| vec![0; self.classes().len()], Loader::class_counts),
            left_out: self.problems.iter().filter(|problem| problem.kind.is_left_out()).count(),
            ignored_files: self.ignored.len(),
            problems: self.problems.clone(),
        }
    }
}
