//! One GPU's context, streams and memory.

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUresult};
use tapetum_graph::Error;

use crate::handle::{Handle, Status, call, out, receive};

pub type Stream = sys::CUstream;

impl Status for CUresult {
    fn failure(self) -> Option<String> {
        (self != Self::CUDA_SUCCESS).then(|| {
            let mut words = ptr::null();
            // SAFETY: the driver leaves a static string, or null for a code that it does not know.
            let words = unsafe {
                sys::cuGetErrorString(self, &mut words);
                if words.is_null() { c"unknown error" } else { CStr::from_ptr(words) }
            };
            format!("{} (CUDA error {})", words.to_string_lossy(), self as u32)
        })
    }
}

/// The fields are dropped in order, and the primary context last.
pub struct Context {
    /// Runs plans, and frees memory.
    pub compute: Handle<Stream, CUresult>,
    /// Carries uploads and reads, beside the plans.
    pub transfer: Handle<Stream, CUresult>,
    /// Records graphs. On `compute`, a buffer that another thread dropped would be recorded too.
    capture: Handle<Stream, CUresult>,
    pool: sys::CUmemoryPool,
    memory_bytes: usize,
    /// What other programs had left when it started.
    pub free_bytes: usize,
    raw: sys::CUcontext,
    _primary: Handle<sys::CUdevice, CUresult>,
}

// SAFETY: the driver's calls are safe on any thread where the context is current.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

/// An object of the driver's, which keeps its context alive.
pub struct Resource<T: Copy> {
    handle: Handle<T, CUresult>,
    context: Arc<Context>,
}

impl<T: Copy> Resource<T> {
    pub fn raw(&self) -> T {
        self.handle.raw
    }
}

impl<T: Copy> Drop for Resource<T> {
    fn drop(&mut self) {
        let _ = self.context.enter();
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let _ = self.release_spare_memory();
    }
}

/// Memory on the GPU. It is freed after all the work that is queued by then.
pub struct Memory {
    pub address: u64,
    pub bytes: usize,
    context: Arc<Context>,
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it came from `cuMemAllocAsync`, and every use of it is ordered before `compute`'s end.
        let _ = self
            .context
            .enter()
            .map(|()| unsafe { sys::cuMemFreeAsync(self.address, self.context.compute.raw) });
    }
}

/// Memory of the host's that the GPU copies to and from while both go on working.
pub struct Pinned {
    start: Resource<*mut c_void>,
    pub bytes: usize,
}

impl Pinned {
    pub fn start(&self) -> *mut c_void {
        self.start.raw()
    }
}

pub type Event = Resource<sys::CUevent>;
pub type Replay = Resource<sys::CUgraphExec>;

impl Context {
    /// # Safety
    /// The driver has been opened and initialised.
    pub unsafe fn new(index: usize) -> Result<Arc<Self>, Error> {
        // SAFETY: each handle is new, and is given its own destructor.
        unsafe {
            let device = out!(cuDeviceGet(index as i32))?;
            let raw = out!(cuDevicePrimaryCtxRetain(device))?;
            let _primary = Handle::new(device, sys::cuDevicePrimaryCtxRelease_v2);
            call!(cuCtxSetCurrent(raw))?;
            // Otherwise the pool hands its spare memory back at every wait, and each step maps it again.
            let (pool, mut threshold) = (out!(cuDeviceGetDefaultMemPool(device))?, u64::MAX);
            let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            call!(cuMemPoolSetAttribute(pool, attribute, (&raw mut threshold).cast()))?;
            let mut memory_bytes = 0;
            let free_bytes = out!(cuMemGetInfo_v2(&mut memory_bytes))?;
            Ok(Arc::new(Self {
                compute: stream()?,
                transfer: stream()?,
                capture: stream()?,
                pool,
                memory_bytes,
                free_bytes,
                raw,
                _primary,
            }))
        }
    }

    /// One more stream, which must be dropped before the context is.
    pub fn stream(&self) -> Result<Handle<Stream, CUresult>, Error> {
        self.enter().and_then(|()| stream())
    }

    /// Makes the context current on this thread, as every other call needs.
    pub fn enter(&self) -> Result<(), Error> {
        // SAFETY: the context lives as long as `self`.
        unsafe { call!(cuCtxSetCurrent(self.raw)) }
    }

    /// # Safety
    /// `raw` is a new object of this context, which `destroy` destroys.
    pub unsafe fn own<T: Copy>(self: &Arc<Self>, raw: T, destroy: unsafe fn(T) -> CUresult) -> Resource<T> {
        // SAFETY: the caller's promise.
        Resource { handle: unsafe { Handle::new(raw, destroy) }, context: self.clone() }
    }

    /// Waits for all the plans that are queued.
    pub fn finish(&self) -> Result<(), Error> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { call!(cuStreamSynchronize(self.compute.raw)) }
    }

    /// Hands back to the GPU what the pool holds, once queued work has freed what it will.
    fn release_spare_memory(&self) -> Result<(), Error> {
        self.enter()?;
        self.finish()?;
        // SAFETY: the default pool lives as long as the driver.
        unsafe { call!(cuMemPoolTrimTo(self.pool, 0)) }
    }

    /// Memory that work queued on `stream` from now on may use.
    pub fn allocate(
        self: &Arc<Self>,
        bytes: usize,
        stream: &Handle<Stream, CUresult>,
    ) -> Result<Memory, Error> {
        // The pool might otherwise take all there is before it gave up, and starve other threads.
        if bytes > self.memory_bytes {
            return Err(Error::OutOfMemory { bytes });
        }
        let mut address = 0;
        // SAFETY: the driver writes one address.
        let mut attempt = || unsafe { sys::cuMemAllocAsync(&mut address, bytes, stream.raw) };
        let mut status = attempt();
        if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            self.release_spare_memory()?;
            status = attempt();
        }
        check_allocation(status, "cuMemAllocAsync", bytes)?;
        Ok(Memory { address, bytes, context: self.clone() })
    }

    pub fn pin(self: &Arc<Self>, bytes: usize) -> Result<Pinned, Error> {
        // SAFETY: the driver writes one address, which `cuMemFreeHost` frees.
        unsafe {
            let start = receive(|start| {
                check_allocation(sys::cuMemHostAlloc(start, bytes, 0), "cuMemHostAlloc", bytes)
            })?;
            Ok(Pinned { start: self.own(start, sys::cuMemFreeHost), bytes })
        }
    }

    /// An event that happens when all that is queued on `stream` now is done.
    pub fn record(self: &Arc<Self>, stream: &Handle<Stream, CUresult>) -> Result<Event, Error> {
        // A thread that waits sleeps, since the loader can use its core.
        let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32
            | sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC as u32;
        // SAFETY: the event is new.
        unsafe {
            let event = self.own(out!(cuEventCreate(flags))?, sys::cuEventDestroy_v2);
            call!(cuEventRecord(event.raw(), stream.raw)).map(|()| event)
        }
    }

    /// Records what `enqueue` puts on its stream as a CUDA graph, and runs none of it.
    ///
    /// # Safety
    /// No other thread is recording.
    pub unsafe fn capture(
        self: &Arc<Self>,
        enqueue: impl FnOnce(Stream) -> Result<(), Error>,
    ) -> Result<Replay, Error> {
        let stream = self.capture.raw;
        // SAFETY: only this call uses the stream. The relaxed mode lets other threads allocate meanwhile.
        unsafe {
            call!(cuStreamBeginCapture_v2(stream, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED))?;
            let recorded = enqueue(stream);
            let graph = receive(|graph| call!(cuStreamEndCapture(stream, graph)));
            let graph = graph.map(|graph| self.own(graph, sys::cuGraphDestroy));
            let graph = recorded.and(graph)?;
            Ok(self.own(out!(cuGraphInstantiateWithFlags(graph.raw(), 0))?, sys::cuGraphExecDestroy))
        }
    }
}

/// A stream of the current context.
fn stream() -> Result<Handle<Stream, CUresult>, Error> {
    // SAFETY: the stream is new, and is given its own destructor.
    unsafe {
        let stream = out!(cuStreamCreate(sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
        Ok(Handle::new(stream, sys::cuStreamDestroy_v2))
    }
}

fn check_allocation(status: CUresult, call: &str, bytes: usize) -> Result<(), Error> {
    if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
        Err(Error::OutOfMemory { bytes })
    } else {
        status.check(call)
    }
}
