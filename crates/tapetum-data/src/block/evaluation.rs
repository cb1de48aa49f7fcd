//! Labelled images for a model that is already trained.

use std::collections::HashSet;

use super::DataBlock;
use super::load::left_out_note;
use crate::check;
use crate::loader::store::{Store, View};
use crate::split::Groups;
use crate::{Classes, Error, Loader, Preprocess, Problem, Result, Set};

/// The images that a model can honestly be scored on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evaluation {
    /// The images, numbered by the model's classes.
    pub loader: Loader,
    /// The data's own set that they are, or `None` if the data has no split and they are all of it.
    pub set: Option<Set>,
    /// How many more were left out because the model trained on them.
    pub trained_on: usize,
    /// The images and rows that were left out for other reasons.
    pub problems: Vec<Problem>,
}

impl DataBlock {
    /// Loads the data's validation set, or else its test set, or else all of it, as a model with this
    /// `preprocess` and these `classes` expects. Images whose [hash](Loader::hashes) is in `trained_on` are
    /// left out. The block's own size and split play no part.
    pub fn evaluation(
        mut self,
        preprocess: &Preprocess,
        classes: &Classes,
        trained_on: &HashSet<u64>,
    ) -> Result<Evaluation> {
        self.augment.check()?;
        let source = self.take_source()?;
        let set = [Set::Valid, Set::Test]
            .into_iter()
            .find(|&set| source.items.iter().any(|item| item.set == Some(set)));
        let mut source = source.filter(|item| set.is_none() || item.set == set);
        source.leave_out_unknown(classes);

        let store =
            Store::new(source.items, preprocess.checked()?, self.augment.oversampling(), self.cache.clone());
        let (fingerprints, unreadable) =
            check::scan(&store, |_| View::Plain, &*self.workers, &self.options.fetcher.listener);
        let problems = [source.problems, unreadable].concat();
        self.refuse_if_strict(&problems)?;

        let is_seen = |index: usize| {
            fingerprints[index].as_ref().map(|fingerprint| trained_on.contains(&fingerprint.hash))
        };
        let those = |seen| -> Vec<usize> {
            (0..fingerprints.len()).filter(|&index| is_seen(index) == Some(seen)).collect()
        };
        let (unseen, trained_on) = (those(false), those(true).len());
        if unseen.is_empty() {
            let message = match trained_on {
                0 => format!(
                    "no image can be scored; give images of the model's classes{}",
                    left_out_note(&problems)
                ),
                _ => format!(
                    "the model trained on all {trained_on} usable images; give some that it has not seen"
                ),
            };
            return Err(Error::data(&source.name, message));
        }
        let groups = Groups::singletons(fingerprints.len());
        let corpus = self.corpus(store, classes.clone(), source.is_multi_label, &fingerprints, groups);
        Ok(Evaluation { loader: self.held_out_loader(&corpus, unseen)?, set, trained_on, problems })
    }
}
