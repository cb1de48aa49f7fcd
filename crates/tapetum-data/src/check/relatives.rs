//! Images that would leak across a split: copies, and frames of one burst.

use std::collections::{BTreeSet, HashMap};

use super::likeness::{PORTRAIT_SIDE, Portrait};
use super::{Fingerprint, neighbours};
use crate::loader::store::{Original, Store};
use crate::split::Groups;
use crate::{Preprocess, Resize, Workers, workers};

/// Photos from one camera at most this far apart are frames of one burst.
const BURST_SECONDS: i64 = 10;

/// Suspects are confirmed this many pairs at a time, which bounds the portraits in memory.
const PAIRS_PER_JOB: usize = 2048;

pub(crate) struct Relatives {
    pub copies: Groups,
    /// Frames next to each other in time, earlier first.
    pub bursts: Vec<(usize, usize)>,
}

impl Relatives {
    pub fn find(store: &Store, fingerprints: &[Option<Fingerprint>], workers: &dyn Workers) -> Self {
        let readable =
            || fingerprints.iter().enumerate().filter_map(|(index, found)| Some((index, found.as_ref()?)));
        let mut copies = Groups::singletons(fingerprints.len());
        copies
            .join_equal(readable().map(|(index, fingerprint)| (index, (fingerprint.hash, fingerprint.size))));

        let (distinct, sketches): (Vec<usize>, Vec<_>) = readable()
            .filter(|&(index, _)| copies.leader(index) == index)
            .filter_map(|(index, fingerprint)| Some((index, fingerprint.sketch?)))
            .unzip();
        let suspects: Vec<(usize, usize)> = neighbours::suspects(&sketches, workers)
            .into_iter()
            .map(|(first, second)| (distinct[first], distinct[second]))
            .collect();
        for (first, second) in suspects.chunks(PAIRS_PER_JOB).flat_map(|pairs| confirm(store, pairs, workers))
        {
            copies.join(first, second);
        }

        let mut frames: Vec<_> =
            readable().filter_map(|(index, fingerprint)| Some((fingerprint.capture?, index))).collect();
        frames.sort_unstable();
        let bursts = frames.iter().zip(frames.iter().skip(1)).filter(|((earlier, _), (later, _))| {
            earlier.camera == later.camera && later.second - earlier.second <= BURST_SECONDS
        });
        Self { copies, bursts: bursts.map(|(&(_, earlier), &(_, later))| (earlier, later)).collect() }
    }

    /// Adds the copies and the bursts to `groups`.
    pub fn join_into(&mut self, groups: &mut Groups) {
        (0..groups.len()).for_each(|index| groups.join(index, self.copies.leader(index)));
        self.bursts.iter().for_each(|&(earlier, later)| groups.join(earlier, later));
    }
}

/// The pairs that still match on a closer look, for which their files are read again.
fn confirm(store: &Store, pairs: &[(usize, usize)], workers: &dyn Workers) -> Vec<(usize, usize)> {
    let target = Preprocess { size: PORTRAIT_SIDE.into(), resize: Resize::Squish, ..store.preprocess };
    let involved: BTreeSet<usize> = pairs.iter().flat_map(|&(first, second)| [first, second]).collect();
    let portraits = workers::map(workers, involved, 4, |index| {
        Some((
            index,
            Portrait::of(&Original::read(&store.items[index], &target.decoder(3.0)).ok()?.decoded.image),
        ))
    });
    let portraits: HashMap<usize, Portrait> = portraits.into_iter().flatten().collect();
    let confirmed = workers::map(workers, pairs, 64, |&(first, second)| {
        portraits.get(&first)?.matches(portraits.get(&second)?).then_some((first, second))
    });
    confirmed.into_iter().flatten().collect()
}
