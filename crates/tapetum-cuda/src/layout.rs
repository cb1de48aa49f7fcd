//! Where a plan's values lie on the GPU.
//!
//! A CUDA graph fixes every argument, but a plan's inputs, outputs and scalars change on every run. So the
//! arena starts with a *table* that each run fills with one copy, and kernels look up what changes there.
//!
//! ```text
//! | fault | addresses of inputs and outputs | scalars | the plan's slots | kept copies | scratch |
//! ```

use tapetum_graph::Storage;
use tapetum_graph::plan::{Place, Plan, View};
use tapetum_graph::shape::dense_strides;

/// What cuBLASLt asks of its workspace, and what the driver gives to every allocation.
const ALIGNMENT: usize = 256;

/// A number of bytes past the address in a table entry. Entry 0 stands for the start of the arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub entry: usize,
    pub offset: usize,
}

impl Address {
    /// Whether it is the same on every run.
    pub fn is_fixed(self) -> bool {
        self.entry == 0
    }
}

#[derive(Clone, Debug)]
pub struct Slot {
    pub storage: Storage,
    pub elements: usize,
    pub start: Address,
}

#[derive(Debug)]
pub struct Layout {
    /// The plan's slots, and then the copies.
    pub slots: Vec<Slot>,
    /// The slots whose addresses are in the table, from entry 1.
    pub listed: Vec<(usize, Place)>,
    /// The size of the arena.
    pub bytes: usize,
    /// The end of what outlives a step.
    kept_end: usize,
    scratch_end: usize,
}

impl Layout {
    pub fn new(plan: &Plan, scalars: usize) -> Self {
        let listed: Vec<_> = (plan.slots.iter().map(|slot| slot.place).enumerate())
            .filter(|(_, place)| !matches!(place, Place::Arena(_)))
            .collect();
        let table_bytes = ((1 + listed.len() + scalars) * size_of::<u64>()).next_multiple_of(ALIGNMENT);
        let mut entries = 1..;
        let slots = plan.slots.iter().map(|slot| {
            let start = match slot.place {
                Place::Arena(offset) => Address { entry: 0, offset: table_bytes + offset },
                _ => Address { entry: entries.next().expect("endless"), offset: 0 },
            };
            Slot { storage: slot.storage, elements: slot.elements, start }
        });
        let bytes = (table_bytes + plan.arena_bytes).next_multiple_of(ALIGNMENT);
        Self { slots: slots.collect(), listed, bytes, kept_end: bytes, scratch_end: bytes }
    }

    pub fn scalar_entry(&self, scalar: usize) -> usize {
        1 + self.listed.len() + scalar
    }

    pub fn storage(&self, view: &View) -> Storage {
        self.slots[view.slot].storage
    }

    pub fn address(&self, view: &View) -> Address {
        let Slot { storage, start, .. } = self.slots[view.slot];
        Address { offset: start.offset + view.offset * storage.bytes(), ..start }
    }

    /// The size of the distinct elements of some views.
    pub fn traffic<'a>(&self, views: impl IntoIterator<Item = &'a View>) -> f64 {
        let mut views: Vec<_> = views.into_iter().collect();
        views.sort_by_key(|view| (view.slot, view.offset));
        views.dedup();
        let bytes = |view: &View| {
            let sizes = view.shape.iter().zip(&view.strides).filter(|(_, stride)| **stride > 0);
            sizes.fold(self.storage(view).bytes() as f64, |bytes, (&size, _)| bytes * size as f64)
        };
        views.into_iter().map(bytes).sum()
    }

    /// Memory that lasts until the step ends.
    pub fn scratch(&mut self, bytes: usize) -> Address {
        let offset = self.scratch_end;
        self.scratch_end = (offset + bytes).next_multiple_of(ALIGNMENT);
        self.bytes = self.bytes.max(self.scratch_end);
        Address { entry: 0, offset }
    }

    /// A dense value in scratch memory.
    pub fn temporary(&mut self, shape: &[usize], storage: Storage) -> View {
        let elements = shape.iter().product::<usize>();
        let start = self.scratch(elements * storage.bytes());
        self.slots.push(Slot { storage, elements, start });
        View { slot: self.slots.len() - 1, offset: 0, shape: shape.into(), strides: dense_strides(shape) }
    }

    /// Makes the step's scratch memory so far last until the plan ends.
    pub fn keep_scratch(&mut self) {
        self.kept_end = self.scratch_end;
    }

    pub fn end_step(&mut self) {
        self.scratch_end = self.kept_end;
    }
}
