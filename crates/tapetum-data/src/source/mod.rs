//! Labelled images as the user has them: folders, tables, idx files or memory.

mod folders;
mod idx;
mod inputs;
mod item;
mod label;
mod label_table;
mod listing;
mod lookup;
mod recognise;
mod table;
mod walk;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use idx::Idx;
pub use inputs::Inputs;
pub(crate) use item::Origin;
pub use item::{Dataset, Item, Set};
pub use label::Label;
pub(crate) use label::Pattern;
pub(crate) use label_table::truth;
pub use listing::Listing;
pub use lookup::FileIndex;
pub use table::{Row, Table};
use unicode_normalization::UnicodeNormalization;

use crate::{Channels, Classes, Error, Fetcher, Image, KnownData, Problem, ProblemKind, Result, Size};

/// How to read a path, where its layout does not say.
#[derive(Clone, Default)]
pub struct SourceOptions {
    pub(crate) label: Option<Label>,
    pub(crate) images: Option<PathBuf>,
    pub(crate) separator: Option<char>,
    pub(crate) fetcher: Fetcher,
}

impl SourceOptions {
    /// Labels the files by a rule.
    pub fn label(mut self, label: Label) -> Self {
        self.label = Some(label);
        self
    }

    /// The folder or archive that holds a table's files, if they are not beside it.
    pub fn images_in(mut self, images: impl Into<PathBuf>) -> Self {
        self.images = Some(images.into());
        self
    }

    /// Splits each label at `separator`, which makes the data multi-label.
    pub fn label_separator(mut self, separator: char) -> Self {
        self.separator = Some(separator);
        self
    }

    /// How archives and URLs become folders.
    pub fn fetcher(mut self, fetcher: Fetcher) -> Self {
        self.fetcher = fetcher;
        self
    }

    pub(crate) fn leaves_labels_alone(&self) -> bool {
        self.label.is_none() && self.images.is_none() && self.separator.is_none()
    }
}

/// A list of labelled images. No image file has been opened yet.
#[derive(Clone, Debug)]
pub struct Source {
    /// The path that the data came from, for messages about all of it.
    pub(crate) name: PathBuf,
    pub(crate) items: Vec<Item>,
    pub(crate) is_multi_label: bool,
    pub(crate) problems: Vec<Problem>,
    pub(crate) ignored: Vec<PathBuf>,
    pub(crate) unlabelled: Vec<PathBuf>,
    /// The classes in the data's own order, if it has one.
    pub(crate) class_order: Option<Vec<String>>,
}

impl Source {
    /// Recognises and lists class folders, `train` and `valid` folders, a label table or idx files, or
    /// an archive, a URL or the [name](crate::KnownData) of any of these.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &SourceOptions::default())
    }

    /// Like [`Source::open`], with a label rule, an images folder or a label separator.
    pub fn open_with(path: impl AsRef<Path>, options: &SourceOptions) -> Result<Self> {
        let path = path.as_ref();
        let source = match KnownData::meant_by(path) {
            Some(known) => known.open(options)?,
            None => recognise::open(path, options)?.settle_labels(options)?,
        };
        // Findings about the whole should name what the user typed, not a folder in the cache.
        Ok(Self { name: path.to_owned(), ..source })
    }

    /// Images in memory, each with its class name.
    pub fn memory(images: impl IntoIterator<Item = (Image, impl ToString)>) -> Self {
        let items = images.into_iter().enumerate().map(|(index, (image, label))| {
            Item::new(index.to_string(), Origin::Memory(image), vec![label.to_string()])
        });
        Self::from_items("images in memory", items)
    }

    /// Images in memory, each with any number of class names.
    pub fn memory_multi_label(images: impl IntoIterator<Item = (Image, Vec<String>)>) -> Self {
        let items = (images.into_iter().enumerate())
            .map(|(index, (image, labels))| Item::new(index.to_string(), Origin::Memory(image), labels));
        Self { is_multi_label: true, ..Self::from_items("images in memory", items) }
    }

    /// Image files, each with its class name.
    pub fn files(files: impl IntoIterator<Item = (impl Into<PathBuf>, impl ToString)>) -> Self {
        let items = files.into_iter().map(|(path, label)| {
            let path = path.into();
            Item::new(
                listing::relative_name(&path, Path::new("")),
                Origin::File(path),
                vec![label.to_string()],
            )
        });
        Self::from_items("image files", items)
    }

    /// The contents of an MNIST-style pair of idx files, gzipped or not.
    pub fn idx(images: &[u8], labels: &[u8]) -> Result<Self> {
        let items = idx::items(("idx images".as_ref(), images), ("idx labels".as_ref(), labels))?;
        Ok(Self::from_items("idx images", items))
    }

    /// The user's own data set.
    pub fn dataset(dataset: impl Dataset + 'static) -> Self {
        let dataset: Arc<dyn Dataset> = Arc::new(dataset);
        let items = (0..dataset.len()).map(|index| {
            Item::new(
                dataset.name(index),
                Origin::Dataset(Arc::clone(&dataset), index),
                vec![dataset.label(index)],
            )
        });
        Self::from_items("data set", items)
    }

    /// Adds `valid` as the validation set of these images.
    pub fn with_valid(self, valid: Source) -> Self {
        self.with_set(Set::Valid, valid)
    }

    /// Adds `test` as the test set of these images.
    pub fn with_test(self, test: Source) -> Self {
        self.with_set(Set::Test, test)
    }

    fn with_set(mut self, set: Set, other: Source) -> Self {
        for item in &mut self.items {
            item.set.get_or_insert(Set::Train);
        }
        let moved = |item: Item| Item { name: format!("{set}/{}", item.name), set: Some(set), ..item };
        self.items.extend(other.items.into_iter().map(moved));
        self.is_multi_label |= other.is_multi_label;
        self.problems.extend(other.problems);
        self.ignored.extend(other.ignored);
        self.unlabelled.extend(other.unlabelled);
        self
    }

    /// Replaces the labels `0`, `1`, … with `names`, and orders the classes so.
    pub fn name_classes(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        for label in self.items.iter_mut().flat_map(|item| &mut item.labels) {
            let name = label.parse().ok().and_then(|number: usize| names.get(number)).ok_or_else(|| {
                Error::data(&self.name, format!("the label {label:?} is not a number below {}", names.len()))
            })?;
            label.clone_from(name);
        }
        self.class_order = Some(names);
        Ok(self)
    }

    /// Keeps only the items that `keep` accepts.
    pub fn filter(mut self, keep: impl FnMut(&Item) -> bool) -> Self {
        self.items.retain(keep);
        self
    }

    /// The labelled images, in a stable order.
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// The median size of a few images spread through the list, and [`Channels::Grey`] if all of those are.
    /// `None` if none of them can be read.
    pub fn typical_image(&self) -> Option<(Size, Channels)> {
        let samples = self.sample();
        let is_grey = samples.iter().all(|&(_, channels)| channels == Channels::Grey);
        Some((samples.get(samples.len() / 2)?.0, if is_grey { Channels::Grey } else { Channels::Rgb }))
    }

    /// A few images spread through the list, the smallest first.
    pub(crate) fn sample(&self) -> Vec<(Size, Channels)> {
        const SAMPLES: usize = 5;
        let spread = self.items.iter().step_by((self.items.len() / SAMPLES).max(1));
        let images = spread.filter_map(|item| item.open().ok()).take(SAMPLES);
        let mut samples = Vec::from_iter(images.map(|image| (image.size(), image.channels())));
        samples.sort_by_key(|(size, _)| size.area());
        samples
    }

    pub(crate) fn leave_out_unknown(&mut self, classes: &Classes) {
        self.items.retain(|item| {
            let unknown = item.labels.iter().find(|label| classes.index_of(label).is_none());
            self.problems.extend(unknown.map(|label| {
                let message =
                    format!("{label:?} is not one of the {} classes; correct its label", classes.len());
                Problem::new(ProblemKind::UnknownClass, item, message)
            }));
            unknown.is_none()
        });
    }

    fn empty(name: impl Into<PathBuf>) -> Self {
        Self::from_items(name, [])
    }

    fn from_items(name: impl Into<PathBuf>, items: impl IntoIterator<Item = Item>) -> Self {
        Self {
            name: name.into(),
            items: items.into_iter().collect(),
            is_multi_label: false,
            problems: Vec::new(),
            ignored: Vec::new(),
            unlabelled: Vec::new(),
            class_order: None,
        }
    }

    /// Splits labels at the separator, and leaves out single-label items that have none.
    fn settle_labels(mut self, options: &SourceOptions) -> Result<Self> {
        self.is_multi_label =
            options.separator.is_some() || options.label.as_ref().is_some_and(Label::gives_many);
        for item in &mut self.items {
            if let Some(separator) = options.separator {
                let parts = item.labels.iter().flat_map(|label| label.split(separator));
                item.labels = parts.map(|part| part.trim().to_owned()).collect();
            }
            item.labels.retain(|label| !label.is_empty());
            // macOS spells the accents in a folder's name with other code points than a keyboard does, and
            // pasted text brings spaces that only look like a keyboard's.
            item.labels
                .iter_mut()
                .filter(|label| !label.is_ascii())
                .for_each(|label| *label = label.replace(['\u{A0}', '\u{202F}'], " ").nfc().collect());
        }
        let miss = |item: &Item| match &options.label {
            Some(label) => label.miss(),
            None if item.cells.is_some() => "its label cell is empty; fill it in".to_owned(),
            None => "it is in no class folder; move it into one".to_owned(),
        };
        if let Some(first) = self.items.first()
            && self.items.iter().all(|item| item.labels.is_empty())
        {
            return Err(Error::data(
                &self.name,
                format!("no image has a label ({}: {})", first.name, miss(first)),
            ));
        }
        if !self.is_multi_label {
            let unlabelled = self.items.extract_if(.., |item| item.labels.is_empty());
            self.problems
                .extend(unlabelled.map(|item| Problem::new(ProblemKind::Unlabelled, &item, miss(&item))));
        }
        Ok(self)
    }
}
