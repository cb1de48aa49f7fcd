//! Batches of 8-bit pixels, built ahead of the model.

mod batch;
mod cache;
mod corpus;
mod epoch;
mod files;
mod prefetch;
mod share;
mod statistics;
pub(crate) mod store;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

pub use batch::{Batch, Targets};
pub use cache::{CacheBudget, CacheUsage};
pub(crate) use corpus::Corpus;
pub use epoch::Epoch;
pub use files::{FileBatch, FileLoader};
use serde::{Deserialize, Serialize};
pub use share::Share;
pub use statistics::ChannelStatistics;
use xxhash_rust::xxh3::Xxh3;

use crate::error::require;
use crate::split::{self, Draw};
use crate::{Augment, Classes, Image, Item, MAX_BATCH_BYTES, Preprocess, Result, Workers};

pub(crate) const DEFAULT_BATCH_SIZE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Order {
    Listed,
    Shuffled,
    Balanced,
}

/// One image of a set, for a run to store: enough to notice later that the data has changed, or that the
/// model has seen an image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The [item's name](Item::name).
    pub name: String,
    /// Its class names.
    pub labels: Vec<String>,
    /// XXH3 of its file's bytes, or of its pixels if it has no file.
    pub hash: u64,
}

/// One set of images, served in batches. It is never empty, and clones share its cache.
///
/// A batch depends on the seed, the epoch's number and the batch's number, and on nothing else.
/// An *index* numbers an item in the whole data set, so it means the same in every loader made from that.
#[derive(Clone)]
pub struct Loader {
    pub(crate) corpus: Arc<Corpus>,
    indices: Arc<[usize]>,
    batch_size: usize,
    most_batches: usize,
    share: Share,
    order: Order,
    augments: bool,
    seed: u64,
    pub(crate) workers: Arc<dyn Workers>,
}

impl Loader {
    /// A loader in listed order with no augmentation.
    pub(crate) fn new(
        corpus: Arc<Corpus>,
        indices: Vec<usize>,
        seed: u64,
        workers: Arc<dyn Workers>,
    ) -> Self {
        let indices = indices.into();
        Self {
            corpus,
            indices,
            batch_size: DEFAULT_BATCH_SIZE,
            most_batches: usize::MAX,
            share: Share::WHOLE,
            order: Order::Listed,
            augments: false,
            seed,
            workers,
        }
    }

    /// The batches of epoch number `epoch`, from 0.
    pub fn epoch(&self, epoch: usize) -> Epoch {
        self.epoch_from(epoch, 0)
    }

    /// The batches of an epoch from number `batch` on, as if the earlier ones had been read.
    pub fn epoch_from(&self, epoch: usize, batch: usize) -> Epoch {
        Epoch::start(self.clone(), epoch, batch)
    }

    /// The first batch of epoch 0.
    pub fn one_batch(&self) -> Result<Batch> {
        epoch::build(self, 0, 0, &epoch::draw_order(self, 0)[..self.batch_size()]).remove(0)
    }

    /// The number of images.
    #[expect(clippy::len_without_is_empty, reason = "a loader is never empty")]
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// Images in a full batch: the size asked for, or all of them if there are fewer.
    pub fn batch_size(&self) -> usize {
        self.batch_size.min(self.len())
    }

    /// The size that was asked for. Tell the user when it is more than [`Loader::batch_size`].
    pub fn requested_batch_size(&self) -> usize {
        self.batch_size
    }

    /// Batches in an epoch. A shuffled loader drops a short last batch, and one in listed order keeps it.
    pub fn batch_count(&self) -> usize {
        match self.order {
            Order::Listed => self.len().div_ceil(self.batch_size()),
            Order::Shuffled | Order::Balanced => self.most_batches.min(self.len() / self.batch_size()),
        }
    }

    /// The class names.
    pub fn classes(&self) -> &Classes {
        &self.corpus.classes
    }

    /// Whether an image may have any number of classes.
    pub fn is_multi_label(&self) -> bool {
        self.corpus.is_multi_label
    }

    /// What is done to an image that is not augmented.
    pub fn preprocess(&self) -> &Preprocess {
        &self.corpus.store.preprocess
    }

    /// The augmentation of the data set's training images.
    pub fn augment(&self) -> &Augment {
        &self.corpus.augment
    }

    /// Whether an image looks different from one epoch to the next.
    pub fn is_augmented(&self) -> bool {
        self.augments && (self.corpus.augment != Augment::none() || !self.corpus.transforms.is_empty())
    }

    /// Whether each class is drawn equally often.
    pub fn is_balanced(&self) -> bool {
        self.order == Order::Balanced
    }

    /// The seed of the order and the augmentation.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The indices of this loader's items, in listed order.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    /// The item at `index`.
    pub fn item(&self, index: usize) -> &Item {
        &self.corpus.store.items[index]
    }

    /// The class numbers of the item at `index`.
    pub fn labels(&self, index: usize) -> &[u32] {
        &self.corpus.labels[index]
    }

    /// The item at `index`, as validation sees it.
    pub fn image(&self, index: usize) -> Result<Image> {
        Ok(self.corpus.plain(index)?.into_owned())
    }

    /// The labels of all items, in listed order.
    pub fn targets(&self) -> Targets {
        self.corpus.targets(&self.indices)
    }

    /// The number of images in each class.
    pub fn class_counts(&self) -> Vec<usize> {
        let labels = self.indices.iter().flat_map(|&index| self.labels(index));
        split::count(labels.map(|&class| class as usize), self.classes().len())
    }

    /// The content hash of each item, in listed order.
    pub fn hashes(&self) -> impl Iterator<Item = u64> {
        self.indices.iter().map(|&index| self.corpus.hashes[index])
    }

    /// The name, labels and hash of each item, in listed order.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        let items = self.indices.iter().map(|&index| self.item(index));
        items.zip(self.hashes()).map(|(item, hash)| Record {
            name: item.name.clone(),
            labels: item.labels.clone(),
            hash,
        })
    }

    /// A short text that changes with any item's name, labels or contents, and with their order.
    pub fn digest(&self) -> String {
        let mut digest = Xxh3::new();
        for (&index, hash) in self.indices.iter().zip(self.hashes()) {
            let Item { name, labels, .. } = self.item(index);
            for text in [name].into_iter().chain(labels) {
                digest.update(text.as_bytes());
                digest.update(&[0]);
            }
            digest.update(&hash.to_le_bytes());
        }
        format!("{:016x}", digest.digest())
    }

    /// How much the data set's pixel cache holds.
    pub fn cache_usage(&self) -> CacheUsage {
        self.corpus.store.cache.usage()
    }

    /// The same images as validation would see them: in listed order, with none dropped or augmented.
    pub fn plain(&self) -> Self {
        Self { order: Order::Listed, augments: false, ..self.clone() }
    }

    /// The same order, with the training augmentation. On a validation loader, each epoch is one pass of
    /// test-time augmentation.
    pub fn augmented(&self) -> Self {
        Self { augments: true, ..self.clone() }
    }

    /// The same images in a new order each epoch.
    pub fn shuffled(&self) -> Self {
        Self { order: Order::Shuffled, ..self.clone() }
    }

    /// Epochs of the same length in which each class is drawn equally often, except that no image comes over
    /// 100 times as often as another.
    pub fn balanced(&self) -> Self {
        Self { order: Order::Balanced, ..self.clone() }
    }

    /// Shuffled or balanced epochs that end after so many `batches`, each drawn afresh from all the images.
    pub fn shortened(&self, batches: usize) -> Self {
        Self { most_batches: batches.max(1), ..self.clone() }
    }

    /// The same batches, of which only a `share` is loaded. Each image looks as it does in the whole batch.
    pub fn with_share(&self, share: Share) -> Self {
        Self { share, ..self.clone() }
    }

    /// The same loader with another batch size.
    pub fn with_batch_size(&self, batch_size: usize) -> Result<Self> {
        check_batch_size(batch_size, self.len(), self.preprocess())?;
        Ok(Self { batch_size, ..self.clone() })
    }

    /// The same loader with another seed for its order and augmentation.
    pub fn with_seed(&self, seed: u64) -> Self {
        Self { seed, ..self.clone() }
    }

    /// The same loader, running its parallel work on `workers`.
    pub fn with_workers(&self, workers: Arc<dyn Workers>) -> Self {
        Self { workers, ..self.clone() }
    }

    /// The items whose index `keep` accepts. There must be at least one.
    pub fn filter(&self, mut keep: impl FnMut(usize) -> bool) -> Result<Self> {
        let indices: Arc<[usize]> = self.indices.iter().copied().filter(|&index| keep(index)).collect();
        require(!indices.is_empty(), || "the filter leaves no images; make it keep some".to_owned())?;
        Ok(Self { indices, ..self.clone() })
    }

    /// Divides the images into the rest and a [plain](Loader::plain) `share`, as a random split would.
    /// An epoch or a recipe can then be chosen on that share, and not on the images that are reported.
    pub fn hold_out(&self, share: f64) -> Result<(Self, Self)> {
        split::check_share(share)?;
        self.divide(|draw| draw.take(split::part(share, self.len()).max(1)))
    }

    /// Like [`hold_out`](Loader::hold_out), taking `quota(images)` of a class of so many images, as nearly as
    /// groups allow, and never its last.
    pub fn hold_out_of_each_class(&self, quota: impl Fn(usize) -> usize) -> Result<(Self, Self)> {
        self.divide(|draw| draw.take_of_each(quota))
    }

    fn divide(&self, take: impl FnOnce(&mut Draw) -> Vec<usize>) -> Result<(Self, Self)> {
        // Not the seed of the first split, whose leftovers would be drawn first.
        let mut draw = Draw::new(
            &self.corpus.store.items,
            &self.indices,
            &mut self.corpus.groups.clone(),
            !self.seed,
            true,
        );
        let held: HashSet<usize> = take(&mut draw).into_iter().collect();
        require(!held.is_empty(), || {
            "no image can be held out without losing a class; add more images".to_owned()
        })?;
        Ok((
            self.filter(|index| !held.contains(&index))?,
            self.filter(|index| held.contains(&index))?.plain(),
        ))
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape = self.preprocess().batch_shape(self.batch_size());
        write!(formatter, "Loader({} images, {:?}, batches of {shape:?})", self.len(), self.order)
    }
}

pub(crate) fn check_batch_size(batch_size: usize, images: usize, preprocess: &Preprocess) -> Result<()> {
    require(batch_size > 0, || "a batch cannot be empty; give a batch size of 1 or more".to_owned())?;
    let most = MAX_BATCH_BYTES / preprocess.image_bytes();
    require(batch_size.min(images) <= most, || {
        format!(
            "a batch of {batch_size} images of {} is too large; give a batch size of {most} or less",
            preprocess.size
        )
    })
}
