//! The values that outlive a run.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use tapetum_graph::{Buffer, Error, HostData, Storage};

use crate::context::lock;
use crate::memory::{Allocation, Shared};
use crate::product::KeptWeights;
use crate::simd::{Bf16, Element};

/// The system allocator reuses smaller blocks well by itself.
const SMALLEST_RECYCLED: usize = 32 << 10;

/// Keeps the memory of dropped buffers, so that a steady step faults in no new pages.
#[derive(Default)]
pub struct Recycler(Mutex<Stock>);

#[derive(Default)]
struct Stock {
    /// The oldest first.
    spare: VecDeque<Allocation>,
    live_bytes: usize,
    peak_bytes: usize,
}

impl Recycler {
    fn take(&self, bytes: usize) -> Result<Allocation, Error> {
        let stock = &mut *lock(&self.0);
        let found = stock.spare.iter().rposition(|spare| spare.bytes() == bytes);
        let allocation = match found.and_then(|position| stock.spare.remove(position)) {
            Some(spare) => spare,
            None => {
                // Sizes that have gone out of use may hold half as much again as was ever live.
                let room = (stock.peak_bytes * 3 / 2).saturating_sub(stock.live_bytes + bytes);
                let mut spare_bytes: usize = stock.spare.iter().map(Allocation::bytes).sum();
                while spare_bytes > room {
                    spare_bytes -= stock.spare.pop_front().map_or(0, |oldest| oldest.bytes());
                }
                Allocation::new(bytes)?
            }
        };
        stock.live_bytes += bytes;
        stock.peak_bytes = stock.peak_bytes.max(stock.live_bytes);
        Ok(allocation)
    }

    fn give_back(&self, allocation: Allocation) {
        let mut stock = lock(&self.0);
        stock.live_bytes -= allocation.bytes();
        stock.spare.push_back(allocation);
    }
}

/// Elements that are written once, before the buffer is shared.
pub struct CpuBuffer {
    allocation: Option<Allocation>,
    recycler: Weak<Recycler>,
    elements: usize,
    pub storage: Storage,
    /// What products have made of these elements, which can never go stale.
    pub kept: KeptWeights,
}

impl CpuBuffer {
    pub fn new(recycler: &Arc<Recycler>, storage: Storage, elements: usize) -> Result<Self, Error> {
        let bytes = elements * storage.bytes();
        let (allocation, recycler) = if bytes < SMALLEST_RECYCLED {
            (Allocation::new(bytes)?, Weak::new())
        } else {
            (recycler.take(bytes)?, Arc::downgrade(recycler))
        };
        Ok(Self { allocation: Some(allocation), recycler, elements, storage, kept: KeptWeights::default() })
    }

    pub fn upload(recycler: &Arc<Recycler>, data: HostData) -> Result<Self, Error> {
        let (storage, elements, source) = match data {
            HostData::F32(values) => (Storage::F32, values.len(), values.as_ptr().cast()),
            HostData::U8(values) => (Storage::U8, values.len(), values.as_ptr()),
        };
        let buffer = Self::new(recycler, storage, elements)?;
        // SAFETY: both sides hold this many bytes, and the buffer is new.
        unsafe { buffer.start().at(0).copy_from_nonoverlapping(source, elements * storage.bytes()) };
        Ok(buffer)
    }

    pub fn start(&self) -> Shared<u8> {
        self.allocation.as_ref().expect("taken only on drop").start()
    }

    /// # Safety
    /// `E` is the type that `storage` names.
    unsafe fn convert<E: Element>(&self) -> Vec<f32> {
        let elements = std::slice::from_raw_parts(self.start().cast::<E>().at(0), self.elements);
        elements.iter().map(|element| element.to_f32()).collect()
    }
}

impl Buffer for CpuBuffer {
    fn elements(&self) -> usize {
        self.elements
    }

    fn read(&self) -> Result<Vec<f32>, Error> {
        // SAFETY: each arm names its storage's type.
        Ok(unsafe {
            match self.storage {
                Storage::F32 => self.convert::<f32>(),
                Storage::Bf16 => self.convert::<Bf16>(),
                Storage::U8 => self.convert::<u8>(),
            }
        })
    }
}

impl Drop for CpuBuffer {
    fn drop(&mut self) {
        if let (Some(recycler), Some(allocation)) = (self.recycler.upgrade(), self.allocation.take()) {
            recycler.give_back(allocation);
        }
    }
}
