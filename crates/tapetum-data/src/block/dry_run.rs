//! One image and one batch, traced through every step.

use std::fmt;

use super::DataBlock;
use crate::loader::store::Store;
use crate::split::Groups;
use crate::{CacheBudget, Classes, Error, Random, Result, Set};

/// What each step of a block made of the data. Displays as one line for each step.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DryRun {
    /// The name of each step, and its outcome.
    pub steps: Vec<(&'static str, String)>,
}

impl DryRun {
    fn step<T>(
        &mut self,
        step: &'static str,
        outcome: Result<T>,
        describe: impl FnOnce(&T) -> String,
    ) -> Result<T> {
        let value = outcome.map_err(|cause| Error::Step { step, cause: Box::new(cause) })?;
        self.steps.push((step, describe(&value)));
        Ok(value)
    }
}

impl fmt::Display for DryRun {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.iter().try_for_each(|(step, outcome)| writeln!(formatter, "{step:<11}{outcome}"))
    }
}

impl DataBlock {
    /// Traces the first training image, and a batch from there on, reading no others.
    ///
    /// The error is an [`Error::Step`], which names the step and the file. Unlike [`DataBlock::load`], it
    /// leaves no unreadable file out.
    pub fn dry_run(&self) -> Result<DryRun> {
        let (mut block, mut run) = (self.clone(), DryRun::default());
        let listed =
            block.take_source().and_then(|source| block.refuse_if_strict(&source.problems).map(|()| source));
        let source = run.step("list", listed, |source| {
            format!(
                "{} labelled images in {}, {} left out",
                source.items.len(),
                source.name.display(),
                source.problems.len()
            )
        })?;
        let classes = Classes::sorted(source.items.iter().flat_map(|item| &item.labels));
        let everything: Vec<usize> = (0..source.items.len()).collect();
        let mut groups = Groups::singletons(everything.len());

        let train =
            block.split.assign(&source.items, &everything, &mut groups, block.seed).and_then(|sets| {
                let train: Vec<usize> =
                    everything.into_iter().filter(|&index| sets[index] == Some(Set::Train)).collect();
                if train.is_empty() {
                    Err(Error::data(&source.name, "no image is left to train on; change the split"))
                } else {
                    Ok(train)
                }
            });
        let train = run.step("split", train, |train| format!("{} of them train", train.len()))?;
        let (first, item) = (train[0], &source.items[train[0]]);
        run.step("label", Ok(()), |()| format!("{item} is {:?}, of {} classes", item.labels, classes.len()))?;
        run.step("decode", item.open(), |image| format!("{image:?}"))?;

        let preprocess = run.step("preprocess", block.preprocess(&source), |preprocess| {
            format!("{} to {}, {:?}", preprocess.resize, preprocess.size, preprocess.channels)
        })?;
        let store = Store::new(source.items, preprocess, block.augment.oversampling(), CacheBudget::none());
        let corpus = block.corpus(store, classes, source.is_multi_label, &[], groups);
        let augmented =
            block.augment.check().and_then(|()| corpus.augmented(first, &mut Random::new(block.seed, 0, 0)));
        run.step("augment", augmented, |image| format!("{image:?} by {:?}", block.augment))?;

        let loader =
            block.held_out_loader(&corpus, train).and_then(|loader| loader.with_batch_size(block.batch_size));
        run.step("batch", loader.and_then(|loader| loader.augmented().one_batch()), |batch| {
            format!("{:?} bytes", batch.shape)
        })?;
        Ok(run)
    }
}
