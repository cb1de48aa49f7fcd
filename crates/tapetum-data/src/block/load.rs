//! From a block to its loaders: list, read, split, number the classes, report.

use std::path::Path;
use std::sync::Arc;

use super::{DataBlock, Input};
use crate::check::{self, Fingerprint, Relatives, findings};
use crate::error::require;
use crate::loader::store::{Store, View};
use crate::loader::{Corpus, check_batch_size};
use crate::source::Origin;
use crate::split::Groups;
use crate::{
    CacheBudget, Channels, Classes, DataLoaders, Error, Item, Loader, Preprocess, Problem, ProblemKind,
    Report, Resize, Result, Set, Size, Source,
};

const DEFAULT_SIZE: Size = Size::new(224, 224);

impl DataBlock {
    /// Lists the images, reads each one once, splits them, and gives their loaders.
    ///
    /// Files that cannot be used are left out and named in [`DataLoaders::problems`].
    pub fn load(mut self) -> Result<DataLoaders> {
        let mut source = self.take_source()?;
        let given_classes =
            self.classes.take().or(source.class_order.take()).map(Classes::new).transpose()?;
        if let Some(classes) = &given_classes {
            source.leave_out_unknown(classes);
        }
        let preprocess = self.preprocess(&source)?;
        self.augment.check()?;
        for batch_size in [Some(self.batch_size), self.valid_batch_size].into_iter().flatten() {
            check_batch_size(batch_size, source.items.len(), &preprocess)?;
        }
        let Source { name, items, is_multi_label, mut problems, ignored, unlabelled, .. } = source;
        let everything: Vec<usize> = (0..items.len()).collect();
        require_classes(&name, &items, &everything, is_multi_label, &problems)?;

        // The split is not final until the images have been read, but few move, so this one says how to cache them.
        let mut groups = Groups::singletons(items.len());
        if let Some(rule) = &self.split.group_by {
            groups.join_by(rule, &items)?;
        }
        let likely_sets = self.split.assign(&items, &everything, &mut groups, self.seed)?;
        let view_of = |index: usize| {
            let is_augmented = likely_sets[index] == Some(Set::Train) && !self.plain_first;
            if is_augmented { self.augment.view() } else { View::Plain }
        };
        let store = Store::new(items, preprocess, self.augment.oversampling(), self.cache.clone());
        let (fingerprints, unreadable) =
            check::scan(&store, view_of, &*self.workers, &self.options.fetcher.listener);
        problems.extend(unreadable);
        let items = &store.items;
        let readable: Vec<usize> =
            everything.into_iter().filter(|&index| fingerprints[index].is_some()).collect();

        let mut relatives = Relatives::find(&store, &fingerprints, &*self.workers);
        let sets = self.assign_sets(&name, items, &readable, &mut groups, &mut relatives)?;
        if !self.split.subsamples() {
            let unassigned = readable.iter().filter(|&&index| sets[index].is_none());
            let message = "the split puts it in no set; move it or change the split";
            problems.extend(
                unassigned.map(|&index| Problem::new(ProblemKind::Unassigned, &items[index], message)),
            );
        }
        self.refuse_if_strict(&problems)?;
        let members =
            |set| -> Vec<usize> { (0..sets.len()).filter(|&index| sets[index] == Some(set)).collect() };
        let [train, valid, test] = [Set::Train, Set::Valid, Set::Test].map(members);
        require_classes(&name, items, &train, is_multi_label, &problems)?;
        if valid.is_empty() && self.split.holds_out() {
            let message = "the split leaves no image to validate on, as when each class is one image or one group; \
 check the labels and groups, add images, or train on all of them (--train-all)";
            return Err(Error::data(&name, message));
        }
        problems.extend(findings::leaks(items, &sets, &fingerprints, &mut relatives));
        problems.extend(findings::heavy_crops(items, &fingerprints, &preprocess));

        let in_use = [&train, &valid, &test].into_iter().flatten();
        let classes =
            given_classes.unwrap_or_else(|| Classes::sorted(in_use.flat_map(|&index| &items[index].labels)));
        let corpus = self.corpus(store, classes, is_multi_label, &fingerprints, groups);
        let held_out = |indices: Vec<usize>| {
            (!indices.is_empty()).then(|| self.held_out_loader(&corpus, indices)).transpose()
        };
        let (valid, test) = (held_out(valid)?, held_out(test)?);
        let train = self.held_out_loader(&corpus, train)?.with_batch_size(self.batch_size)?.augmented();
        let train = if self.balanced { train.balanced() } else { train.shuffled() };

        let data = name.display().to_string();
        for (set, loader) in
            [(Set::Train, Some(&train)), (Set::Valid, valid.as_ref()), (Set::Test, test.as_ref())]
        {
            problems
                .extend(loader.into_iter().flat_map(|loader| findings::missing_classes(&data, set, loader)));
        }
        problems.extend(findings::similar_classes(&data, train.classes()));
        problems.extend(findings::imbalance(&data, &train).filter(|_| !is_multi_label));
        problems.sort_by_key(|problem| problem.kind);
        Ok(DataLoaders { train, valid, test, unlabelled, ignored, problems })
    }

    /// The counts and findings that [`DataBlock::load`] would give, without keeping any pixels.
    pub fn check(self) -> Result<Report> {
        Ok(self.cache(CacheBudget::none()).load()?.report())
    }

    pub(super) fn take_source(&mut self) -> Result<Source> {
        let mut source = match std::mem::replace(&mut self.input, Input::Path("".into())) {
            Input::Path(path) => Source::open_with(path, &self.options)?,
            Input::Source(source) => {
                require(self.options.leaves_labels_alone(), || {
                    "this source is already labelled; give the label options to `Source::open_with`"
                        .to_owned()
                })?;
                source
            }
        };
        for item in &mut source.items {
            item.labels.sort();
            item.labels.dedup();
        }
        Ok(source)
    }

    pub(super) fn preprocess(&self, source: &Source) -> Result<Preprocess> {
        let small =
            || source.typical_image().map(|(size, _)| size).filter(|&size| size.capped(DEFAULT_SIZE) == size);
        let is_grey =
            |item: &Item| matches!(&item.origin, Origin::Memory(image) if image.channels() == Channels::Grey);
        let own_channels = || if source.items.iter().all(is_grey) { Channels::Grey } else { Channels::Rgb };
        let by_rule = || {
            let (rule, sizes) =
                (self.whole_frame.as_ref()?, source.sample().into_iter().map(|(size, _)| size));
            Some(Vec::from_iter(sizes)).filter(|sizes| !sizes.is_empty()).map(|sizes| rule(&sizes))
        };
        let standard = Preprocess::new(self.size.or_else(by_rule).or_else(small).unwrap_or(DEFAULT_SIZE));
        let resize =
            self.resize.unwrap_or(if self.whole_frame.is_some() { Resize::Squish } else { standard.resize });
        let channels = self.channels.unwrap_or_else(own_channels);
        let background = self.background.unwrap_or(standard.background);
        Preprocess { resize, channels, background, ..standard }.checked()
    }

    /// The final split. `groups` starts as the user's own, and gains the relatives if the split can honour them.
    fn assign_sets(
        &self,
        name: &Path,
        items: &[Item],
        readable: &[usize],
        groups: &mut Groups,
        relatives: &mut Relatives,
    ) -> Result<Vec<Option<Set>>> {
        let mut with_relatives = groups.clone();
        relatives.join_into(&mut with_relatives);
        let mut sets = self.split.assign(items, readable, &mut with_relatives, self.seed)?;
        // If each class is one long burst there is no clean split. The leaks of a plain one are then reported.
        let is_clean = sets.contains(&Some(Set::Valid)) || !self.split.holds_out();
        if !is_clean {
            sets = self.split.assign(items, readable, groups, self.seed)?;
        }
        for group in groups.gather(readable.iter().copied()) {
            let member =
                |set| group.iter().find(|&&index| sets[index] == Some(set)).map(|&index| &items[index].name);
            if let (Some(trains), Some(validates)) = (member(Set::Train), member(Set::Valid)) {
                let message = format!(
                    "the given split parts {trains} from {validates} of the same group; move one, or split at random"
                );
                return Err(Error::data(name, message));
            }
        }
        if is_clean {
            *groups = with_relatives;
        }
        Ok(sets)
    }

    pub(super) fn refuse_if_strict(&self, problems: &[Problem]) -> Result<()> {
        let mut left_out = problems.iter().filter(|problem| self.strict && problem.kind.is_left_out());
        let Some(first) = left_out.next() else { return Ok(()) };
        let message = match left_out.count() {
            0 => first.message.clone(),
            others => format!("{} (and {others} more, which a check of the data lists)", first.message),
        };
        Err(Error::Data { name: first.path.clone(), message })
    }

    pub(super) fn corpus(
        &self,
        store: Store,
        classes: Classes,
        is_multi_label: bool,
        fingerprints: &[Option<Fingerprint>],
        groups: Groups,
    ) -> Arc<Corpus> {
        let numbers = |item: &Item| {
            item.labels.iter().filter_map(|label| Some(classes.index_of(label)? as u32)).collect()
        };
        Arc::new(Corpus {
            labels: store.items.iter().map(numbers).collect(),
            hashes: fingerprints
                .iter()
                .map(|found| found.as_ref().map_or(0, |fingerprint| fingerprint.hash))
                .collect(),
            store,
            classes,
            is_multi_label,
            groups,
            augment: self.augment,
            transforms: self.transforms.clone(),
        })
    }

    pub(super) fn held_out_loader(&self, corpus: &Arc<Corpus>, indices: Vec<usize>) -> Result<Loader> {
        Loader::new(Arc::clone(corpus), indices, self.seed, Arc::clone(&self.workers))
            .with_batch_size(self.valid_batch_size.unwrap_or(self.batch_size))
    }
}

/// Refuses training `members` that have nothing to tell apart.
fn require_classes(
    name: &Path,
    items: &[Item],
    members: &[usize],
    is_multi_label: bool,
    problems: &[Problem],
) -> Result<()> {
    let mut labels = members.iter().flat_map(|&index| &items[index].labels);
    let message = match labels.next() {
        Some(first) if is_multi_label || labels.any(|label| label != first) => return Ok(()),
        Some(only) => {
            format!("the training images are all of one class, {only:?}; a classifier needs at least two")
        }
        None => "there are no labelled images to train on; add some".to_owned(),
    };
    Err(Error::data(name, message + &left_out_note(problems)))
}

/// The likely reason that too few images are left, for the end of a message.
pub(super) fn left_out_note(problems: &[Problem]) -> String {
    let left_out: Vec<&Problem> = problems.iter().filter(|problem| problem.kind.is_left_out()).collect();
    left_out
        .last()
        .map_or_else(String::new, |example| format!(" ({} left out, such as {example})", left_out.len()))
}
