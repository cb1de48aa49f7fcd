//! Work that the GPU has been given and may not have finished.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use cudarc::driver::sys::{self, CUresult};
use tapetum_graph::Error;

use crate::driver::{Context, Event, Memory, Pinned};
use crate::handle::{Status, call, lock};

/// How far the host may get ahead, in plans or in uploads. Without a bound, batches would pile up on the GPU.
const MOST_AHEAD: usize = 8;

/// Larger uploads go in pieces, since pinned memory is scarce.
const PIECE_BYTES: usize = 32 << 20;

/// Stands for a plan or an upload, and tells how it ended.
pub struct Receipt {
    done: Event,
    outcome: OnceLock<Result<(), Error>>,
}

impl Receipt {
    /// Whether it met a bad index, once it is known to have ended.
    pub fn outcome(&self) -> Option<&Result<(), Error>> {
        self.outcome.get()
    }
}

struct Flight {
    receipt: Arc<Receipt>,
    staging: Pinned,
    /// The code that it runs, if it is a plan. The table's first word then comes back in `staging`.
    plan: Option<Arc<dyn Any + Send + Sync>>,
}

#[derive(Default)]
struct Flights {
    /// Uploads, then plans; the oldest first.
    lists: [VecDeque<Flight>; 2],
    spare: Vec<Pinned>,
}

pub struct Queue {
    pub context: Arc<Context>,
    flights: Mutex<Flights>,
}

impl Queue {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context, flights: Mutex::default() })
    }

    /// A copy of `bytes` in pinned memory.
    pub fn stage(&self, bytes: &[u8]) -> Result<Pinned, Error> {
        let size = bytes.len().next_power_of_two().max(4096);
        let mut flights = lock(&self.flights);
        flights.retire()?;
        let found = flights.spare.iter().position(|spare| spare.bytes == size);
        let spare = found.map(|position| flights.spare.swap_remove(position));
        drop(flights);
        let staging = spare.map_or_else(|| self.context.pin(size), Ok)?;
        // SAFETY: it is large enough, and no copy that uses it is in flight.
        unsafe { staging.start().cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(staging)
    }

    /// Notes the end of a plan or, without one, of an upload. `staging` is kept until then.
    pub fn submit(
        &self,
        staging: Pinned,
        plan: Option<Arc<dyn Any + Send + Sync>>,
    ) -> Result<Arc<Receipt>, Error> {
        let stream = if plan.is_some() { &self.context.compute } else { &self.context.transfer };
        let mut flights = lock(&self.flights);
        // Recorded under the lock, so that each list is in the order of its stream.
        let receipt = Arc::new(Receipt { done: self.context.record(stream)?, outcome: OnceLock::new() });
        let list = &mut flights.lists[usize::from(plan.is_some())];
        list.push_back(Flight { receipt: receipt.clone(), staging, plan });
        let overdue = list.iter().rev().nth(MOST_AHEAD).map(|flight| flight.receipt.clone());
        drop(flights);
        overdue.map_or(Ok(()), |overdue| self.wait(&overdue)).map(|()| receipt)
    }

    /// Copies bytes to the GPU beside the plans that are queued, and before all later ones.
    pub fn upload(&self, bytes: &[u8]) -> Result<(Memory, Arc<Receipt>), Error> {
        let Context { compute, transfer, .. } = &*self.context;
        let memory = self.context.allocate(bytes.len().max(1), transfer)?;
        let mut start = 0;
        loop {
            let piece = &bytes[start..bytes.len().min(start + PIECE_BYTES)];
            let staging = self.stage(piece)?;
            // SAFETY: both sides hold the piece, and the queue keeps `staging` until it has been copied.
            let receipt = unsafe {
                call!(cuMemcpyHtoDAsync_v2(
                    memory.address + start as u64,
                    staging.start(),
                    piece.len(),
                    transfer.raw
                ))?;
                let receipt = self.submit(staging, None)?;
                call!(cuStreamWaitEvent(compute.raw, receipt.done.raw(), 0)).map(|()| receipt)?
            };
            start += piece.len();
            if start == bytes.len() {
                return Ok((memory, receipt));
            }
        }
    }

    /// Waits for some work and all before it, but not for what was queued later.
    pub fn wait(&self, receipt: &Receipt) -> Result<(), Error> {
        // SAFETY: the event has been recorded.
        finished(unsafe { sys::cuEventSynchronize(receipt.done.raw()) })?;
        lock(&self.flights).retire()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // The compute stream waits for every upload, so nothing uses pinned memory or code after this.
        let _ = self.context.enter().and_then(|()| self.context.finish());
    }
}

impl Flights {
    fn retire(&mut self) -> Result<(), Error> {
        for list in &mut self.lists {
            while let Some(flight) = list.front() {
                // SAFETY: the event has been recorded.
                match unsafe { sys::cuEventQuery(flight.receipt.done.raw()) } {
                    CUresult::CUDA_ERROR_NOT_READY => break,
                    status => finished(status)?,
                }
                let Flight { receipt, staging, plan } = list.pop_front().expect("just seen");
                // SAFETY: pinned memory is aligned and larger than a word, and the GPU has done with it.
                let fault = plan.map_or(0, |_| unsafe { staging.start().cast::<u64>().read() });
                let _ = receipt.outcome.set(outcome(fault));
                self.spare.push(staging);
            }
        }
        Ok(())
    }
}

/// Decodes what `checked` in `sources.cuh` notes.
fn outcome(fault: u64) -> Result<(), Error> {
    let (index, size) = (f32::from_bits(fault as u32) as i64, (fault >> 32) as usize);
    if fault == 0 { Ok(()) } else { Err(Error::IndexOutOfRange { index, size }) }
}

/// A kernel's failure comes to light long after its launch.
fn finished(status: CUresult) -> Result<(), Error> {
    status.failure().map_or(Ok(()), |failure| {
        Err(Error::Device(format!(
            "the GPU failed: {failure}; set TAPETUM_CUDA_AVOID=overlap to see in which step"
        )))
    })
}
