//! Sums over the GPUs of several processes, through NCCL.
//!
//! The few functions are declared here from `nccl.h`, since the bindings do not open the name that the wheels have.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Arc, Mutex, OnceLock};

use cudarc::driver::sys::{self, CUresult};
use tapetum_graph::{Buffer, Error, Storage};

use crate::Cuda;
use crate::buffer::CudaBuffer;
use crate::driver::{Event, Memory, Stream};
use crate::handle::{Handle, call, lock, receive};
use crate::search::Search;

const NCCL_FLOAT32: c_int = 7;
const NCCL_SUM: c_int = 0;

/// What the members of a ring find each other by. One makes it, and hands it to the others.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RingId(pub [u8; 128]);

type Communicator = *mut c_void;

struct Nccl {
    unique_id: unsafe extern "C" fn(*mut RingId) -> c_int,
    join: unsafe extern "C" fn(*mut Communicator, c_int, RingId, c_int) -> c_int,
    all_reduce:
        unsafe extern "C" fn(*const c_void, *mut c_void, usize, c_int, c_int, Communicator, Stream) -> c_int,
    error_text: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Nccl {
    fn get() -> Result<&'static Self, Error> {
        static NCCL: OnceLock<Result<Nccl, String>> = OnceLock::new();
        NCCL.get_or_init(Self::open).as_ref().map_err(|reason| {
            Error::Device(format!("several GPUs need NCCL ({reason}); run `pip install nvidia-nccl-cu12`"))
        })
    }

    fn open() -> Result<Self, String> {
        let path = Search::new().open(&["libnccl.so.2".into()]);
        let path = path.map_err(|failure| failure.unwrap_or_else(|| "libnccl.so.2 was not found".into()))?;
        // SAFETY: the types are those of `nccl.h`, and the search has opened the library for good.
        let functions = || unsafe {
            let library = libloading::Library::new(&path)?;
            Ok(Self {
                unique_id: *library.get("ncclGetUniqueId")?,
                join: *library.get("ncclCommInitRank")?,
                all_reduce: *library.get("ncclAllReduce")?,
                error_text: *library.get("ncclGetErrorString")?,
            })
        };
        functions().map_err(|cause: libloading::Error| cause.to_string())
    }

    fn check(&self, status: c_int) -> Result<(), Error> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it gives a static string for any code.
        let words = unsafe { CStr::from_ptr((self.error_text)(status)) }.to_string_lossy();
        Err(Error::Device(format!("NCCL failed: {words}; set NCCL_DEBUG=WARN to see why")))
    }
}

impl RingId {
    /// A new one.
    pub fn new() -> Result<Self, Error> {
        let nccl = Nccl::get()?;
        // SAFETY: it writes one id.
        unsafe { receive(|id| nccl.check((nccl.unique_id)(id))) }
    }
}

/// One GPU's place among those that sum together. It is meant to last as long as its process.
pub struct Ring {
    /// Never destroyed, since that would wait for members that may have died.
    communicator: Mutex<Handle<Communicator, ()>>,
    /// Sums run here, beside the plans.
    stream: Handle<Stream, CUresult>,
    cuda: Arc<Cuda>,
}

/// A sum on its way. Plans that are queued before it is [taken](Self::take) run beside it.
pub struct RingSum {
    own: Arc<CudaBuffer>,
    total: Option<Memory>,
    done: Event,
}

impl Ring {
    /// Joins as number `rank` of `size`, and waits for the others.
    pub fn join(cuda: Arc<Cuda>, id: RingId, rank: usize, size: usize) -> Result<Self, Error> {
        let (nccl, context) = (Nccl::get()?, &cuda.queue.context);
        // NCCL takes the GPU whose context is current.
        context.enter()?;
        // SAFETY: it writes one communicator, and checks the numbers itself.
        let communicator = unsafe {
            Handle::new(receive(|raw| nccl.check((nccl.join)(raw, size as c_int, id, rank as c_int)))?, drop)
        };
        Ok(Self { stream: context.stream()?, communicator: communicator.into(), cuda })
    }

    /// Queues the sum of a buffer of `f32`s with the one that each other member gives in its turn.
    pub fn start_sum(&self, buffer: &Arc<dyn Buffer>) -> Result<RingSum, Error> {
        let (nccl, context, own) = (Nccl::get()?, &self.cuda.queue.context, self.cuda.adopt(buffer)?);
        if own.storage != Storage::F32 {
            return Err(Error::Invalid("only values that are held in f32 can be summed between GPUs".into()));
        }
        context.enter()?;
        let total = context.allocate(own.memory.bytes, &context.compute)?;
        let (ready, communicator) = (context.record(&context.compute)?, lock(&self.communicator));
        let [from, to] = [own.memory.address, total.address].map(|address| address as *mut c_void);
        // SAFETY: both hold that many elements, the stream waits until they may be used, and `RingSum` keeps them.
        unsafe {
            call!(cuStreamWaitEvent(self.stream.raw, ready.raw(), 0))?;
            let (count, stream) = (own.elements, self.stream.raw);
            nccl.check((nccl.all_reduce)(from, to, count, NCCL_FLOAT32, NCCL_SUM, communicator.raw, stream))?;
        }
        Ok(RingSum { done: context.record(&self.stream)?, own, total: Some(total) })
    }
}

impl RingSum {
    /// The total, which later plans wait for. The host does not.
    pub fn take(mut self) -> Result<Arc<dyn Buffer>, Error> {
        self.hold_plans_back()?;
        let (CudaBuffer { storage, elements, .. }, queue) = (&*self.own, self.own.queue.clone());
        // It counts as a plan that found no bad index.
        let written = queue.submit(queue.stage(&[0; 8])?, Some(Arc::new(())))?;
        let (memory, doubts) = (self.total.take().expect("it is taken once"), self.own.doubts.clone());
        Ok(Arc::new(CudaBuffer { memory, storage: *storage, elements: *elements, written, doubts, queue }))
    }

    fn hold_plans_back(&self) -> Result<(), Error> {
        let context = &self.own.queue.context;
        context.enter()?;
        // SAFETY: the event has been recorded.
        unsafe { call!(cuStreamWaitEvent(context.compute.raw, self.done.raw(), 0)) }
    }
}

impl Drop for RingSum {
    fn drop(&mut self) {
        // Memory is freed in the order of the plans' stream, and so only after the sum.
        let _ = self.hold_plans_back();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs NVIDIA's wheels"]
    fn nvidias_nccl_has_the_functions_and_words_for_a_failure() {
        let failure = Nccl::get().unwrap().check(4).unwrap_err().to_string();
        assert!(failure.contains("invalid argument"), "{failure}");
    }
}
