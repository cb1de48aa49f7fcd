//! The values that outlive a run.

use std::sync::Arc;

use cudarc::driver::sys;
use tapetum_graph::{Buffer, Error, HostData, Storage};

use crate::driver::Memory;
use crate::handle::call;
use crate::queue::{Queue, Receipt};

/// Elements that are written once, by the work that `written` stands for.
pub struct CudaBuffer {
    pub memory: Memory,
    pub storage: Storage,
    pub elements: usize,
    pub written: Arc<Receipt>,
    /// The plans behind this value that check indices, and had not been seen to end when it was queued. A bad
    /// index thus fails the read of all that was computed from it, and of nothing else.
    pub doubts: Arc<[Arc<Receipt>]>,
    pub queue: Arc<Queue>,
}

impl CudaBuffer {
    pub fn upload(queue: &Arc<Queue>, data: HostData) -> Result<Self, Error> {
        let (storage, elements, bytes) = match data {
            HostData::F32(values) => (Storage::F32, values.len(), bytemuck::cast_slice(values)),
            HostData::U8(values) => (Storage::U8, values.len(), values),
        };
        queue.context.enter()?;
        let (memory, written) = queue.upload(bytes)?;
        Ok(Self { memory, storage, elements, written, doubts: Arc::new([]), queue: queue.clone() })
    }

    /// The doubts that are still open about any of `buffers`, or the error that one has turned out to be.
    pub fn open_doubts<'a>(buffers: impl IntoIterator<Item = &'a Self>) -> Result<Vec<Arc<Receipt>>, Error> {
        let mut open: Vec<Arc<Receipt>> = Vec::new();
        for doubt in buffers.into_iter().flat_map(|buffer| &*buffer.doubts) {
            match doubt.outcome() {
                Some(outcome) => outcome.clone()?,
                None if open.iter().any(|known| Arc::ptr_eq(known, doubt)) => {}
                None => open.push(doubt.clone()),
            }
        }
        Ok(open)
    }

    fn download<T: bytemuck::Pod>(&self) -> Result<Vec<T>, Error> {
        let mut elements = vec![T::zeroed(); self.elements];
        let (bytes, stream) =
            (size_of_val(&elements[..]).min(self.memory.bytes), self.queue.context.transfer.raw);
        // SAFETY: both sides hold that many bytes, and the copy ends before the vector is used.
        unsafe {
            call!(cuMemcpyDtoHAsync_v2(elements.as_mut_ptr().cast(), self.memory.address, bytes, stream))?;
            call!(cuStreamSynchronize(stream))?;
        }
        Ok(elements)
    }
}

impl Buffer for CudaBuffer {
    fn elements(&self) -> usize {
        self.elements
    }

    fn read(&self) -> Result<Vec<f32>, Error> {
        self.queue.context.enter()?;
        self.queue.wait(&self.written)?;
        Self::open_doubts([self])?;
        let widen = |upper: u16| f32::from_bits(u32::from(upper) << 16);
        Ok(match self.storage {
            Storage::F32 => self.download()?,
            Storage::Bf16 => self.download()?.into_iter().map(widen).collect(),
            Storage::U8 => self.download::<u8>()?.into_iter().map(f32::from).collect(),
        })
    }
}

/// Stands for an upload that failed. Making a tensor cannot return an error, so its first use does.
pub struct Lost {
    elements: usize,
    error: Error,
}

impl Lost {
    pub fn new(data: HostData, error: Error) -> Self {
        let elements = match data {
            HostData::F32(values) => values.len(),
            HostData::U8(values) => values.len(),
        };
        Self { elements, error }
    }
}

impl Buffer for Lost {
    fn elements(&self) -> usize {
        self.elements
    }

    fn read(&self) -> Result<Vec<f32>, Error> {
        Err(self.error.clone())
    }
}
