//! The CPU as a back end.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tapetum_graph::{Backend, Buffer, Error, Graph, HostData, Precision, Storage};

use crate::buffer::{CpuBuffer, Recycler};
use crate::context::{Team, lock};
use crate::executable::{Executable, Machine, Target};
use crate::profile::Recorder;
use crate::{InstructionSet, Profile};

/// A run uses a handful: both stages of training, validation, and each one's short last batch.
const MOST_PLANS: usize = 64;

/// More threads than any processor has; the bound turns a typing error into a message.
const MOST_THREADS: usize = 1024;

/// How to use the processor. The default takes every core, in mixed precision.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuOptions {
    /// The number of threads. Results are the same, bit for bit, with any.
    pub threads: Option<usize>,
    /// How exactly to compute.
    pub precision: Precision,
    /// The best instruction set to use. Without one, `TAPETUM_MAX_ISA` is the cap.
    pub max_instruction_set: Option<InstructionSet>,
}

/// Threads, memory and cached plans. Callers on several threads take turns, a plan at a time.
pub struct Cpu {
    target: Target,
    threads: usize,
    machine: Mutex<Machine>,
    /// The most recently used first.
    plans: Mutex<VecDeque<Arc<CachedPlan>>>,
    recycler: Arc<Recycler>,
}

struct CachedPlan {
    graph: Graph,
    storages: Vec<Storage>,
    executable: Executable,
}

impl Cpu {
    /// Starts the threads.
    pub fn new(options: CpuOptions) -> Result<Self, Error> {
        let threads =
            options.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        if !(1..=MOST_THREADS).contains(&threads) {
            return Err(Error::Device(format!(
                "cannot run on {threads} threads; use from 1 to {MOST_THREADS}"
            )));
        }
        let target = Target::new(InstructionSet::best(options.max_instruction_set)?, options.precision);
        let team = Team::new(threads).map_err(|error| {
            Error::Device(format!("could not start {threads} threads ({error}); use fewer"))
        })?;
        Ok(Self {
            target,
            threads,
            machine: Machine::new(team).into(),
            plans: Mutex::default(),
            recycler: Arc::default(),
        })
    }

    /// The number of threads.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Calls `task` with each number below `tasks` on the kernels' threads, between two plans. A
    /// task must not run a plan on this device, which would wait for it.
    pub fn parallel(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        lock(&self.machine).team.run(tasks, |index, _| task(index));
    }

    /// Starts to time every step.
    pub fn start_profile(&self) {
        lock(&self.machine).recorder = Some(Recorder::default());
    }

    /// Stops timing, and returns what was timed.
    pub fn finish_profile(&self) -> Profile {
        lock(&self.machine).recorder.take().unwrap_or_default().finish()
    }

    fn plan(&self, graph: &Graph, storages: Vec<Storage>) -> Result<Arc<CachedPlan>, Error> {
        let mut plans = lock(&self.plans);
        let found = plans.iter().position(|plan| plan.storages == storages && plan.graph == *graph);
        let plan = match found.and_then(|position| plans.remove(position)) {
            Some(plan) => plan,
            None => {
                let executable = Executable::new(graph, &storages, self.target)?;
                Arc::new(CachedPlan { graph: graph.clone(), storages, executable })
            }
        };
        plans.truncate(MOST_PLANS - 1);
        plans.push_front(plan.clone());
        Ok(plan)
    }

    /// The buffer itself if it is in main memory already, and else a copy.
    fn adopt(&self, buffer: &Arc<dyn Buffer>) -> Result<Arc<CpuBuffer>, Error> {
        (buffer.clone() as Arc<dyn Any + Send + Sync>)
            .downcast()
            .or_else(|_| Ok(Arc::new(CpuBuffer::upload(&self.recycler, HostData::F32(&buffer.read()?))?)))
    }
}

impl Backend for Cpu {
    fn name(&self) -> String {
        let precision = if self.target.precision == Precision::F32 { "f32" } else { "mixed precision" };
        let plural = if self.threads == 1 { "" } else { "s" };
        format!("cpu ({}, {} thread{plural}, {precision})", self.target.instruction_set, self.threads)
    }

    fn precision(&self) -> Precision {
        self.target.precision
    }

    fn upload(&self, data: HostData) -> Result<Arc<dyn Buffer>, Error> {
        Ok(Arc::new(CpuBuffer::upload(&self.recycler, data)?))
    }

    fn run(
        &self,
        graph: &Graph,
        inputs: &[Arc<dyn Buffer>],
        scalars: &[f32],
    ) -> Result<Vec<Arc<dyn Buffer>>, Error> {
        let inputs = inputs.iter().map(|input| self.adopt(input)).collect::<Result<Vec<_>, _>>()?;
        let plan = self.plan(graph, inputs.iter().map(|input| input.storage).collect())?;
        graph.check_arguments(inputs.iter().map(|input| input.elements()), scalars)?;
        // SAFETY: the plan is for this graph and these storages, and the lengths have been checked.
        unsafe { plan.executable.run(&mut lock(&self.machine), &self.recycler, &inputs, scalars) }
    }
}
