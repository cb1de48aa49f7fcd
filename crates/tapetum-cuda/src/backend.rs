//! A GPU as a back end.

use std::any::Any;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use tapetum_graph::plan::Plan;
use tapetum_graph::{Backend, Buffer, Error, Graph, HostData, Precision, Storage};
use xxhash_rust::xxh3::xxh3_128;

use crate::buffer::{CudaBuffer, Lost};
use crate::compiler::Compiler;
use crate::cublas::Cublas;
use crate::cudnn::Cudnn;
use crate::driver::Context;
use crate::executable::{Executable, LaunchTime, Machine};
use crate::handle::lock;
use crate::lower::lower;
use crate::queue::Queue;
use crate::routine::{Problem, Request, Routine};
use crate::{Avoid, CudaOptions, Gpu, Survey};

const MOST_PLANS: usize = 64;

/// Ampere, the first with `bf16`.
const MIXED_CAPABILITY: [u32; 2] = [8, 0];

/// One GPU with its streams, compiled kernels and cached plans. A run returns as soon as its work is queued,
/// and a read waits for it.
pub struct Cuda {
    index: usize,
    gpu: &'static Gpu,
    precision: Precision,
    avoid: Avoid,
    cache: Option<PathBuf>,
    pub(crate) queue: Arc<Queue>,
    compiler: Compiler,
    /// Also guards the handles of the libraries.
    machine: Mutex<Machine>,
    cudnn: Option<Arc<Cudnn>>,
    cublas: Option<Arc<Cublas>>,
    /// The libraries' kernels that some plan still uses.
    routines: Mutex<Vec<(Request, Weak<dyn Routine>)>>,
    /// The most recently used first.
    plans: Mutex<VecDeque<CachedPlan>>,
    /// Copies of other devices' buffers, so that frozen weights cross over once.
    adopted: Mutex<Vec<Adopted>>,
}

/// A graph, how its inputs are held, and what runs it.
type CachedPlan = (Graph, Vec<Storage>, Arc<Executable>);

/// Another device's buffer, and its copy.
type Adopted = (Weak<dyn Buffer>, Arc<CudaBuffer>);

impl Cuda {
    /// Opens the libraries and starts the GPU. The error says what to install, if that is what is wrong.
    pub fn new(options: CudaOptions) -> Result<Self, Error> {
        let CudaOptions { index, precision, cache, avoid } = options;
        let avoid =
            avoid.map_or_else(|| std::env::var("TAPETUM_CUDA_AVOID").unwrap_or_default().parse(), Ok)?;
        let survey = Survey::get();
        let gpu = survey.usable(index)?;
        // SAFETY: a usable GPU means that every library is open, and a new context is current.
        let (context, compiler, cudnn, cublas) = unsafe {
            let context = Context::new(index)?;
            let compiler =
                Compiler::new(context.clone(), gpu.capability, survey.version("NVRTC"), cache.as_deref());
            let cudnn = (!avoid.cudnn).then(|| Cudnn::new(context.clone())).transpose()?;
            let cublas = (!avoid.cublas).then(|| Cublas::new(context.clone())).transpose()?;
            (context, compiler, cudnn, cublas)
        };
        Ok(Self {
            index,
            gpu,
            precision: if gpu.capability < MIXED_CAPABILITY { Precision::F32 } else { precision },
            avoid,
            cache,
            queue: Queue::new(context),
            compiler,
            machine: Mutex::default(),
            cudnn,
            cublas,
            routines: Mutex::default(),
            plans: Mutex::default(),
            adopted: Mutex::default(),
        })
    }

    /// What it does without.
    pub fn avoids(&self) -> Avoid {
        self.avoid
    }

    /// A path in the cache that is peculiar to this program's file, this kind of GPU, these settings and the
    /// libraries' versions: to all that the verdict of a check depends on.
    pub fn verdict_path(&self) -> Option<PathBuf> {
        let program = std::env::current_exe().ok()?;
        let file = program.metadata().ok()?;
        let program = (program, file.len(), file.modified().ok()?);
        let setting =
            format!("{:?}", (program, self.gpu, self.precision, self.avoid, &Survey::get().libraries));
        Some(self.cache.as_ref()?.join(format!("passed-{:032x}", xxh3_128(setting.as_bytes()))))
    }

    /// Starts to time every launch, by waiting for it. That adds some microseconds to each.
    pub fn start_profile(&self) {
        lock(&self.machine).times = Some(Default::default());
    }

    /// Stops timing, and returns each operation's name with its totals, the slowest first.
    pub fn finish_profile(&self) -> Vec<(String, LaunchTime)> {
        let times = lock(&self.machine).times.take().unwrap_or_default();
        let mut times = Vec::from_iter(times);
        times.sort_by(|(_, first), (_, second)| second.seconds.total_cmp(&first.seconds));
        times
    }

    fn executable(
        &self,
        graph: &Graph,
        storages: Vec<Storage>,
        scalars: usize,
    ) -> Result<Arc<Executable>, Error> {
        let mut plans = lock(&self.plans);
        if let Some(found) = plans.iter().position(|(known, held, _)| *held == storages && known == graph) {
            plans.make_contiguous()[..=found].rotate_right(1);
            return Ok(plans[0].2.clone());
        }
        // Other threads go on running while this one compiles.
        drop(plans);
        let plan = Plan::new(&*graph.without_attention()?, &storages, self.precision)?;
        let lowered = lower(&plan, scalars, self.precision, &mut |request| self.routine(request))?;
        let executable = Arc::new(Executable::new(lowered, plan.outputs, &self.compiler, self.avoid)?);
        let mut plans = lock(&self.plans);
        plans.truncate(MOST_PLANS - 1);
        plans.push_front((graph.clone(), storages, executable.clone()));
        Ok(executable)
    }

    fn routine(&self, request: &Request) -> Result<Option<Arc<dyn Routine>>, Error> {
        let (_handles, mut routines) = (lock(&self.machine), lock(&self.routines));
        routines.retain(|(_, routine)| routine.strong_count() > 0);
        if let Some(routine) =
            routines.iter().find(|(known, _)| known == request).and_then(|known| known.1.upgrade())
        {
            return Ok(Some(routine));
        }
        let chosen = match (&request.problem, &self.cudnn, &self.cublas) {
            (Problem::Convolution(convolution), Some(cudnn), _) => cudnn.choose(convolution, request.inputs),
            (Problem::Product(product), _, Some(cublas)) => cublas.choose(product, request),
            _ => Ok(None),
        };
        let chosen =
            chosen.map_err(|error| Error::Device(format!("choosing a kernel for {request:?}: {error}")))?;
        routines.extend(chosen.as_ref().map(|routine| (request.clone(), Arc::downgrade(routine))));
        Ok(chosen)
    }

    /// The buffer itself if it is this device's already, and else a copy.
    pub(crate) fn adopt(&self, buffer: &Arc<dyn Buffer>) -> Result<Arc<CudaBuffer>, Error> {
        let own = (buffer.clone() as Arc<dyn Any + Send + Sync>).downcast::<CudaBuffer>().ok();
        if let Some(own) = own.filter(|own| Arc::ptr_eq(&own.queue, &self.queue)) {
            return Ok(own);
        }
        let original = Arc::downgrade(buffer);
        if let Some((_, copy)) = lock(&self.adopted).iter().find(|(known, _)| known.ptr_eq(&original)) {
            return Ok(copy.clone());
        }
        let copy = Arc::new(CudaBuffer::upload(&self.queue, HostData::F32(&buffer.read()?))?);
        lock(&self.adopted).push((original, copy.clone()));
        Ok(copy)
    }
}

impl Backend for Cuda {
    fn name(&self) -> String {
        let precision = if self.precision == Precision::F32 { "f32" } else { "mixed precision" };
        let unchecked = if self.avoid.check { ", unchecked" } else { "" };
        format!("cuda:{} ({}, {precision}{unchecked})", self.index, self.gpu.name)
    }

    fn own_memory(&self) -> Option<u64> {
        Some(self.queue.context.free_bytes as u64)
    }

    fn precision(&self) -> Precision {
        self.precision
    }

    fn upload(&self, data: HostData) -> Result<Arc<dyn Buffer>, Error> {
        Ok(match CudaBuffer::upload(&self.queue, data) {
            Ok(buffer) => Arc::new(buffer),
            Err(error) => Arc::new(Lost::new(data, error)),
        })
    }

    fn run(
        &self,
        graph: &Graph,
        inputs: &[Arc<dyn Buffer>],
        scalars: &[f32],
    ) -> Result<Vec<Arc<dyn Buffer>>, Error> {
        lock(&self.adopted).retain(|(original, _)| original.strong_count() > 0);
        let inputs = inputs.iter().map(|input| self.adopt(input)).collect::<Result<Vec<_>, _>>()?;
        graph.check_arguments(inputs.iter().map(|input| input.elements), scalars)?;
        self.queue.context.enter()?;
        let executable =
            self.executable(graph, inputs.iter().map(|input| input.storage).collect(), scalars.len())?;
        // SAFETY: the plan is for this graph and these storages, and the lengths have been checked.
        unsafe { executable.run(&mut lock(&self.machine), &self.queue, &inputs, scalars) }
    }
}
