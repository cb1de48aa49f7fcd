//! One pass over a loader.

use super::prefetch::Prefetch;
use super::{Loader, Order};
use crate::{Batch, Random, Result, workers};

/// Batches of small images are built several at a time, up to this many bytes, so that waking threads
/// does not cost more than the work.
const JOB_BYTES: usize = 1 << 20;

/// Likewise, the least bytes of pixels in one task.
const TASK_BYTES: usize = 32 << 10;

/// The key of the stream that orders an epoch, which no item has.
const ORDER_KEY: u64 = u64::MAX;

/// In a balanced epoch, no image comes over this many times as often as another. Otherwise a few stray
/// images, each in a class of its own, would crowd out all the rest.
const MOST_REPEATS: usize = 100;

/// The batches of one epoch, built in the background. Dropping it stops that work.
pub struct Epoch {
    batches: Prefetch<Result<Batch>>,
    remaining: usize,
}

impl Epoch {
    pub(super) fn start(loader: Loader, epoch: usize, first_batch: usize) -> Self {
        let (batch_size, batch_count) = (loader.batch_size(), loader.batch_count());
        let per_job = (JOB_BYTES / (batch_size * loader.preprocess().image_bytes())).max(1);
        let mut order = None;
        let jobs = (first_batch..batch_count).step_by(per_job).map(move |first| {
            let order: &Vec<usize> = order.get_or_insert_with(|| draw_order(&loader, epoch));
            let end = ((first + per_job).min(batch_count) * batch_size).min(order.len());
            build(&loader, epoch, first * batch_size, &order[first * batch_size..end])
        });
        Self { batches: Prefetch::start(jobs), remaining: batch_count.saturating_sub(first_batch) }
    }
}

impl Iterator for Epoch {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        self.remaining = self.remaining.saturating_sub(1);
        self.batches.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Epoch {}

pub(super) fn draw_order(loader: &Loader, epoch: usize) -> Vec<usize> {
    let mut random = Random::new(loader.seed, epoch as u64, ORDER_KEY);
    let mut order = match loader.order {
        Order::Listed => return loader.indices.to_vec(),
        Order::Shuffled => loader.indices.to_vec(),
        Order::Balanced => draw_evenly(loader, &mut random),
    };
    random.shuffle(&mut order);
    order
}

/// As many items as the loader has, an equal number from each class. A class is dealt like a pack of
/// cards, so none of its images comes twice before all have come once.
fn draw_evenly(loader: &Loader, random: &mut Random) -> Vec<usize> {
    // The last pack holds the multi-label items that have no class.
    let mut packs = vec![Vec::new(); loader.classes().len() + 1];
    for &index in loader.indices() {
        let classes = loader.labels(index);
        classes.iter().for_each(|&class| packs[class as usize].push(index));
        if classes.is_empty() {
            packs[loader.classes().len()].push(index);
        }
    }
    packs.retain(|pack| !pack.is_empty());
    packs.iter_mut().for_each(|pack| random.shuffle(pack));
    random.shuffle(&mut packs);
    let largest = packs.iter().map(Vec::len).max().unwrap_or_default();
    let weight = |pack: &Vec<usize>| largest.min(MOST_REPEATS * pack.len());
    let total: usize = packs.iter().map(weight).sum();
    let (mut order, mut dealt) = (Vec::with_capacity(loader.len()), 0);
    for pack in &packs {
        dealt += weight(pack);
        order.extend(pack.iter().cycle().take(dealt * loader.len() / total - order.len()));
    }
    order
}

/// The batches of `indices`, which start at position `first` of the epoch.
pub(super) fn build(loader: &Loader, epoch: usize, first: usize, indices: &[usize]) -> Vec<Result<Batch>> {
    let corpus = &loader.corpus;
    let image_bytes = loader.preprocess().image_bytes();
    let places = Vec::from_iter((0..indices.len()).step_by(loader.batch_size()).map(|start| {
        let own = loader.share.served(loader.batch_size().min(indices.len() - start));
        start + own.start..start + own.end
    }));
    let mut batches: Vec<Batch> = (places.iter().map(|places| &indices[places.clone()]))
        .map(|indices| Batch {
            pixels: vec![0; indices.len() * image_bytes],
            shape: loader.preprocess().batch_shape(indices.len()),
            targets: corpus.targets(indices),
            indices: indices.to_vec(),
        })
        .collect();

    let slots = batches.iter_mut().flat_map(|batch| batch.pixels.chunks_exact_mut(image_bytes));
    let fill = |(slot, place): (&mut [u8], usize)| {
        let (index, position) = (indices[place], first + place);
        // A balanced epoch repeats items, and each repeat must look different.
        let key = if loader.order == Order::Balanced { position } else { index };
        let image = if loader.augments {
            corpus.augmented(index, &mut Random::new(loader.seed, epoch as u64, key as u64))
        } else {
            corpus.plain(index)
        };
        image.map(|image| slot.copy_from_slice(image.pixels())).map_err(Box::new)
    };
    let outcomes = workers::map(
        &*loader.workers,
        slots.zip(places.into_iter().flatten()),
        TASK_BYTES / image_bytes,
        fill,
    );

    let mut outcomes = outcomes.into_iter();
    let settle = |batch: Batch| {
        let failures: Vec<_> = outcomes.by_ref().take(batch.len()).filter_map(Result::err).collect();
        failures.into_iter().next().map_or(Ok(batch), |first| Err(*first))
    };
    batches.into_iter().map(settle).collect()
}
