//! The one pass over every image before training: it proves each readable, fingerprints it and fills the cache.

use std::sync::atomic::{AtomicU64, Ordering};

use super::likeness::Sketch;
use crate::loader::store::{Store, View};
use crate::pixels::capture::Capture;
use crate::progress::Listener;
use crate::source::Origin;
use crate::{Problem, ProblemKind, Result, Size, Stage, Workers, workers};

/// Images between reports of progress, and the most in one task.
const GRAIN: usize = 16;

/// Images in one job. Between jobs the results are compacted, and others may use the workers.
const JOB: usize = 4096;

/// What is remembered of an image.
pub(crate) struct Fingerprint {
    pub hash: u64,
    pub size: Size,
    pub capture: Option<Capture>,
    /// Images given in memory have none: sketching them would take longer than an epoch on them does.
    pub sketch: Option<Sketch>,
}

/// The fingerprint of each item that can be read, and a problem for each of the others.
pub(crate) fn scan(
    store: &Store,
    view_of: impl Fn(usize) -> View + Sync,
    workers: &dyn Workers,
    listener: &Listener,
) -> (Vec<Option<Fingerprint>>, Vec<Problem>) {
    let total = store.items.len();
    let done = AtomicU64::new(0);
    let grain = (total / 64).min(GRAIN);
    let read = |index: usize| {
        let fingerprint = fingerprint(store, index, view_of(index));
        let done = done.fetch_add(1, Ordering::Relaxed) + 1;
        if done.is_multiple_of(GRAIN as u64) || done == total as u64 {
            listener.tell(Stage::Reading, done, Some(total as u64));
        }
        fingerprint
            .map_err(|error| Problem::new(ProblemKind::Unreadable, &store.items[index], error.reason()))
    };
    let mut problems = Vec::new();
    let outcomes = (0..total)
        .step_by(JOB)
        .flat_map(|first| workers::map(workers, first..total.min(first + JOB), grain, read));
    let fingerprints =
        outcomes.map(|outcome| outcome.map_err(|problem| problems.push(problem)).ok()).collect();
    (fingerprints, problems)
}

fn fingerprint(store: &Store, index: usize, view: View) -> Result<Fingerprint> {
    let original = store.read(index, view)?;
    let (hash, mut decoded) = (original.hash(), original.decoded);
    let is_in_memory = matches!(store.items[index].origin, Origin::Memory(_));
    let fingerprint = Fingerprint {
        hash,
        size: decoded.size,
        sketch: (!is_in_memory).then(|| Sketch::of(&decoded.image)),
        capture: decoded.exif.take().and_then(Capture::from_exif),
    };
    if store.cache.has_budget() {
        store.keep(index, view, decoded);
    }
    Ok(fingerprint)
}
