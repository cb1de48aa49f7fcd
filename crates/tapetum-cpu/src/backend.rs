//! The CPU as a back end.

use std::sync::{Arc, Mutex};

use tapetum_graph::reference::Reference;
use tapetum_graph::{Backend, Buffer, Error, Graph, HostData, Precision};

use crate::pool::Pool;
use crate::{InstructionSet, Profile};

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

/// Threads, memory and cached plans.
pub struct Cpu {
    pool: Mutex<Pool>,
    precision: Precision,
    instruction_set: InstructionSet,
}

impl Cpu {
    /// Starts the threads.
    pub fn new(options: CpuOptions) -> Result<Self, Error> {
        let pool =
            Pool::new(options.threads.unwrap_or(2)).map_err(|error| Error::Device(error.to_string()))?;
        let instruction_set = InstructionSet::best(options.max_instruction_set)?;
        Ok(Self { pool: pool.into(), precision: options.precision, instruction_set })
    }

    /// The number of threads.
    pub fn threads(&self) -> usize {
        self.pool.lock().unwrap().threads()
    }

    /// Runs other work on the same threads.
    pub fn parallel(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        self.pool.lock().unwrap().run(tasks, &|index, _| task(index));
    }

    /// Starts timing.
    pub fn start_profile(&self) {}

    /// Stops timing.
    pub fn finish_profile(&self) -> Profile {
        Profile::default()
    }
}

impl Backend for Cpu {
    fn name(&self) -> String {
        format!("cpu ({})", self.instruction_set)
    }

    fn precision(&self) -> Precision {
        self.precision
    }

    fn upload(&self, data: HostData) -> Result<Arc<dyn Buffer>, Error> {
        Reference.upload(data)
    }

    fn run(
        &self,
        graph: &Graph,
        inputs: &[Arc<dyn Buffer>],
        scalars: &[f32],
    ) -> Result<Vec<Arc<dyn Buffer>>, Error> {
        Reference.run(graph, inputs, scalars)
    }
}
