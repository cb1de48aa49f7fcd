//! What kernels run with: threads, working memory and the addresses of a plan's slots.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fearless_simd::Level;
use tapetum_graph::Storage;
use tapetum_graph::plan::{Slot, View};

use crate::ahead::Ahead;
use crate::buffer::CpuBuffer;
use crate::memory::{Scratch, Shared};
use crate::pool::Pool;

/// Locks a mutex whose data stays usable after a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `total` items in runs of `size`, the last perhaps shorter.
pub fn runs(total: Range<usize>, size: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    let end = total.end;
    total.step_by(size).map(move |start| start..end.min(start + size))
}

/// Run number `index` of [`runs`] from zero.
#[inline]
pub fn run_at(total: usize, size: usize, index: usize) -> Range<usize> {
    (index * size).min(total)..total.min((index + 1) * size)
}

/// One thread's buffers, each meant to stay in its cache.
#[derive(Default)]
#[repr(align(128))]
pub struct Worker {
    /// Values on their way into or out of a product.
    pub staging: Scratch,
    /// A product's left side.
    pub encoded: Scratch,
    /// A product's results.
    pub sums: Scratch,
    /// A fused program's registers.
    pub registers: Scratch,
    pub ahead: Ahead,
}

/// The threads, each with its buffers.
pub struct Team {
    pool: Pool,
    workers: Vec<Mutex<Worker>>,
}

impl Team {
    pub fn new(threads: usize) -> std::io::Result<Self> {
        Ok(Self { pool: Pool::new(threads)?, workers: (0..threads).map(|_| Mutex::default()).collect() })
    }

    pub fn threads(&self) -> usize {
        self.pool.threads()
    }

    pub fn run(&mut self, tasks: usize, work: impl Fn(usize, &mut Worker) + Sync) {
        self.pool.run(tasks, &|task, worker| work(task, &mut lock(&self.workers[worker])));
    }

    /// Runs `items` in tasks of at least `grain`, so that small jobs stay on one thread.
    pub fn run_items(&mut self, items: usize, grain: usize, work: impl Fn(usize, &mut Worker) + Sync) {
        let grain = grain.max(1);
        self.run(items.div_ceil(grain), |task, worker| {
            run_at(items, grain, task).for_each(|item| work(item, worker))
        });
    }
}

/// Buffers that all threads share during one step.
#[derive(Default)]
pub struct Common {
    /// Weights, gathered into panels.
    pub gathered: Scratch,
    /// Weights, encoded for a product.
    pub weights: Scratch,
    /// A product's other operands.
    pub encoded: Scratch,
    /// The partial results of reductions.
    pub partials: Scratch,
}

/// A view's first element, with the way that it is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub slot: usize,
    pub offset: usize,
    pub storage: Storage,
    /// Whether its slot is too large to be in a core's own cache, and so worth fetching ahead.
    pub is_far: bool,
}

impl Operand {
    pub fn new(view: &View, slots: &[Slot]) -> Self {
        let Slot { storage, elements, .. } = slots[view.slot];
        Self { slot: view.slot, offset: view.offset, storage, is_far: elements * storage.bytes() > 1 << 19 }
    }
}

/// The data of one run.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub level: Level,
    /// Whether the processor can round to `bf16`.
    pub has_bf16: bool,
    pub addresses: &'a [Shared<u8>],
    /// The buffer behind each slot that is an input.
    pub inputs: &'a [Option<&'a Arc<CpuBuffer>>],
    pub scalars: &'a [f32],
}

impl Frame<'_> {
    #[inline(always)]
    pub fn address<T>(&self, operand: Operand) -> Shared<T> {
        self.addresses[operand.slot].skip(operand.offset * operand.storage.bytes()).cast()
    }

    /// The addresses of some of an operand's elements.
    #[inline(always)]
    pub fn span(&self, operand: Operand, elements: Range<usize>) -> Range<usize> {
        let (start, size) = (self.address::<u8>(operand).at(0).addr(), operand.storage.bytes());
        start + elements.start * size..start + elements.end * size
    }
}

pub struct Context<'a> {
    pub frame: Frame<'a>,
    pub team: &'a mut Team,
    pub common: &'a mut Common,
}
