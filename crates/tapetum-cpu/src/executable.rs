//! A plan with a kernel chosen for each step.

use std::sync::Arc;
use std::time::Instant;

use fearless_simd::Level;
use tapetum_graph::plan::{Call, Place, Plan, Slot, Step, View};
use tapetum_graph::{Buffer, Error, Graph, Operation, Precision, Storage};

use crate::attention::Attention;
use crate::buffer::{CpuBuffer, Recycler};
use crate::context::{Common, Context, Frame, Team};
use crate::fused::Program;
use crate::memory::Scratch;
use crate::profile::Recorder;
use crate::{InstructionSet, ProfileRow, convolution, indexing, max_pool};

/// All that the choice of kernels depends on besides shapes.
#[derive(Clone, Copy)]
pub struct Target {
    pub instruction_set: InstructionSet,
    pub level: Level,
    pub precision: Precision,
}

impl Target {
    pub fn new(instruction_set: InstructionSet, precision: Precision) -> Self {
        Self {
            instruction_set,
            level: instruction_set.level().expect("chosen among the available"),
            precision,
        }
    }
}

/// What one plan at a time runs on.
pub struct Machine {
    pub team: Team,
    pub recorder: Option<Recorder>,
    common: Common,
    arena: Scratch,
}

impl Machine {
    pub fn new(team: Team) -> Self {
        Self { team, recorder: None, common: Common::default(), arena: Scratch::default() }
    }
}

/// The code for one step.
pub trait Kernel: Send + Sync {
    /// # Safety
    /// See the crate's documentation.
    unsafe fn run(&self, context: &mut Context) -> Result<(), Error>;

    /// The algorithm, for profiles, if there is a choice of them.
    fn method(&self) -> String {
        String::new()
    }
}

pub struct Executable {
    slots: Vec<Slot>,
    outputs: Vec<usize>,
    arena_bytes: usize,
    target: Target,
    steps: Vec<(Box<dyn Kernel>, ProfileRow)>,
}

impl Executable {
    pub fn new(graph: &Graph, storages: &[Storage], target: Target) -> Result<Self, Error> {
        let Plan { slots, steps, outputs, arena_bytes } = Plan::new(graph, storages, target.precision)?;
        let compile = |step| {
            let kernel = choose(step, &slots, target);
            let description = ProfileRow::describe(step, &kernel.method(), &slots);
            (kernel, description)
        };
        let steps = steps.iter().map(compile).collect();
        Ok(Self { slots, outputs, arena_bytes, target, steps })
    }

    /// # Safety
    /// `inputs` and `scalars` have the number, lengths and storages that the plan was made for.
    pub unsafe fn run(
        &self,
        machine: &mut Machine,
        recycler: &Arc<Recycler>,
        inputs: &[Arc<CpuBuffer>],
        scalars: &[f32],
    ) -> Result<Vec<Arc<dyn Buffer>>, Error> {
        let arena = machine.arena.reserve::<u8>(self.arena_bytes)?;
        let mut buffers = vec![None; self.slots.len()];
        let mut slot_inputs = vec![None; self.slots.len()];
        let mut addresses = Vec::with_capacity(self.slots.len());
        for (index, slot) in self.slots.iter().enumerate() {
            addresses.push(match slot.place {
                Place::Arena(offset) => arena.skip(offset),
                Place::Input(input) => slot_inputs[index].insert(&inputs[input]).start(),
                Place::Output => buffers[index]
                    .insert(Arc::new(CpuBuffer::new(recycler, slot.storage, slot.elements)?))
                    .start(),
            });
        }
        let (level, has_bf16) =
            (self.target.level, self.target.instruction_set >= InstructionSet::Avx512Bf16);
        let frame = Frame { level, has_bf16, addresses: &addresses, inputs: &slot_inputs, scalars };
        let mut context = Context { frame, team: &mut machine.team, common: &mut machine.common };
        for (kernel, description) in &self.steps {
            let timer = machine.recorder.as_mut().map(|recorder| (recorder, Instant::now()));
            kernel.run(&mut context)?;
            if let Some((recorder, start)) = timer {
                recorder.record(description, start.elapsed().as_secs_f64());
            }
        }
        let output = |&slot: &usize| -> Arc<dyn Buffer> {
            slot_inputs[slot].or(buffers[slot].as_ref()).expect("an output is not in the arena").clone()
        };
        Ok(self.outputs.iter().map(output).collect())
    }
}

fn choose(step: &Step, slots: &[Slot], target: Target) -> Box<dyn Kernel> {
    match step {
        Step::Fused { shape, source, reduced, program } => {
            let program = Program::new(shape, reduced, program, source.is_some(), slots);
            match source {
                None => Box::new(program),
                Some(
                    call @ Call { operation: Operation::MaxPool(_) | Operation::MaxPoolGradient(_), .. },
                ) => max_pool::kernel(call, shape, program, slots),
                Some(call) => convolution::kernel(call, shape, program, slots, target),
            }
        }
        Step::Whole { call, output } => whole(call, output, slots, target),
    }
}

fn whole(call: &Call, output: &View, slots: &[Slot], target: Target) -> Box<dyn Kernel> {
    match call.operation {
        Operation::ConvolutionWeightGradient { window, groups } => {
            convolution::weight_gradient(&call.inputs, output, window, groups, slots, target)
        }
        Operation::Attention { heads } | Operation::AttentionGradient { heads } => {
            Box::new(Attention::new(call, heads, output, slots, target))
        }
        _ => indexing::kernel(call, output, slots),
    }
}
