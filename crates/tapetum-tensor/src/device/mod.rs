//! Where tensors are computed.

use std::cell::RefCell;
use std::fmt;
use std::sync::{Arc, PoisonError, RwLock};

use tapetum_cpu::{Cpu, CpuOptions, Profile};
use tapetum_graph::reference::Reference;
use tapetum_graph::{Backend, Error, Precision};

use crate::scoped;

#[cfg(feature = "cuda")]
mod gpu;
#[cfg(feature = "cuda")]
pub(crate) mod ring;

static DEFAULT: RwLock<Option<Device>> = RwLock::new(None);

thread_local! {
    static SCOPED: RefCell<Option<Device>> = const { RefCell::new(None) };
}

/// A cheap handle to a processor or a GPU, with its threads, precision and cached plans.
///
/// Operations are recorded for the [current](Self::current) device, and values follow them there,
/// so model code never names one.
///
/// ```
/// use tapetum_tensor::{CpuOptions, Device, Precision, Tensor};
///
/// let exact = Device::cpu(CpuOptions { precision: Precision::F32, ..CpuOptions::default() })?;
/// let sum = exact.scope(|| Tensor::ones(&[2, 3]).sum());
/// assert_eq!(sum.item()?, 6.0);
/// # Ok::<(), tapetum_tensor::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Kind);

#[derive(Clone)]
enum Kind {
    Cpu(Arc<Cpu>),
    /// With the processor's threads, which load its batches.
    #[cfg(feature = "cuda")]
    Cuda(Arc<tapetum_cuda::Cuda>, Arc<Cpu>),
    Reference,
}

impl Device {
    /// The processor, with threads of its own.
    pub fn cpu(options: CpuOptions) -> Result<Self, Error> {
        Ok(Self(Kind::Cpu(Arc::new(Cpu::new(options)?))))
    }

    /// The slow `f64` interpreter that defines what each operation means.
    pub fn reference() -> Self {
        Self(Kind::Reference)
    }

    /// The device of the innermost [`scope`](Self::scope) on this thread, or else the default one.
    ///
    /// # Panics
    /// If there is no default yet and the processor cannot be set up, as with a misspelt
    /// `TAPETUM_MAX_ISA`. [`Device::cpu`] returns that as an error.
    pub fn current() -> Self {
        let default = || DEFAULT.read().unwrap_or_else(PoisonError::into_inner).clone();
        SCOPED.with_borrow(Clone::clone).or_else(default).unwrap_or_else(|| {
            let start = || Self::cpu(CpuOptions::default()).unwrap_or_else(|error| panic!("{error}"));
            DEFAULT.write().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(start).clone()
        })
    }

    /// Makes this the device of every thread that is not inside a [`scope`](Self::scope).
    pub fn set_default(&self) {
        *DEFAULT.write().unwrap_or_else(PoisonError::into_inner) = Some(self.clone());
    }

    /// Records the operations of `body` for this device, wherever their values are read later.
    pub fn scope<R>(&self, body: impl FnOnce() -> R) -> R {
        scoped::with(&SCOPED, Some(self.clone()), body)
    }

    /// How exactly it computes.
    pub fn precision(&self) -> Precision {
        self.backend().precision()
    }

    /// The bytes of memory that a GPU has. The processor has none apart from the host's.
    pub fn own_memory(&self) -> Option<u64> {
        self.backend().own_memory()
    }

    /// The number of threads that it computes on or, for a GPU, that load its batches.
    pub fn threads(&self) -> usize {
        self.as_cpu().map_or(1, Cpu::threads)
    }

    /// Calls `task` with each number below `tasks` on the device's threads, between its plans, so
    /// that loading and training never fight for a core. A task must not read a pending tensor.
    pub fn parallel(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        match self.as_cpu() {
            Some(cpu) => cpu.parallel(tasks, task),
            None => (0..tasks).for_each(task),
        }
    }

    /// Times every operation that the device runs during `body`.
    pub fn profile<R>(&self, body: impl FnOnce() -> R) -> (R, Profile) {
        #[cfg(feature = "cuda")]
        if let Kind::Cuda(cuda, _) = &self.0 {
            return gpu::profile(cuda, || self.scope(body));
        }
        self.as_cpu().map(Cpu::start_profile);
        let result = self.scope(body);
        (result, self.as_cpu().map(Cpu::finish_profile).unwrap_or_default())
    }

    /// Its threads, which are those of no other device.
    fn as_cpu(&self) -> Option<&Cpu> {
        match &self.0 {
            Kind::Cpu(cpu) => Some(cpu),
            #[cfg(feature = "cuda")]
            Kind::Cuda(_, cpu) => Some(cpu),
            Kind::Reference => None,
        }
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        match &self.0 {
            Kind::Cpu(cpu) => &**cpu,
            #[cfg(feature = "cuda")]
            Kind::Cuda(cuda, _) => &**cuda,
            Kind::Reference => &Reference,
        }
    }
}

/// Two handles are equal if they share their threads and plans.
impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.as_cpu().map(std::ptr::from_ref) == other.as_cpu().map(std::ptr::from_ref)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.backend().name())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
