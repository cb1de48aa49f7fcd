//! Turns a plan into launches. Nothing here touches a GPU.
//!
//! A library cannot look addresses up in the table, nor run a program. So it works on the arena alone: its
//! inputs are copied there if need be, which rounding the weights to `bf16` does anyway, and a generated
//! kernel then runs the step's program on its result.

use std::mem;
use std::sync::Arc;

use tapetum_graph::plan::{Call, Instruction, Plan, Step, View};
use tapetum_graph::shape::dense_strides;
use tapetum_graph::{Error, Operation, Precision, Storage};

use crate::kernel::{self, Kernel, Program};
use crate::layout::Layout;
use crate::routine::{ALIGNMENT, Convolution, Problem, Product, Request, Routine, Unknown};

/// The multiplications from which a product of two `f32` matrices is rounded to `bf16` in mixed precision.
/// A classifier's last layer stays below it.
const LARGE_PRODUCT: usize = 1 << 28;

/// Finds a library's kernel for a request, if there is one.
pub type Chooser<'a> = dyn FnMut(&Request) -> Result<Option<Arc<dyn Routine>>, Error> + 'a;

pub enum Work {
    Kernel(Kernel),
    /// The numbers are offsets into the arena.
    Library {
        routine: Arc<dyn Routine>,
        operands: [usize; 3],
        workspace: usize,
    },
}

pub struct Launch {
    /// What it does, for messages and profiles.
    pub name: String,
    pub work: Work,
    pub flops: f64,
    /// The size of what it reads and writes.
    pub bytes: f64,
}

pub struct Lowered {
    pub layout: Layout,
    pub launches: Vec<Launch>,
    /// Whether a run can meet a bad index.
    pub checks_indices: bool,
}

pub fn lower(
    plan: &Plan,
    scalars: usize,
    precision: Precision,
    choose: &mut Chooser,
) -> Result<Lowered, Error> {
    let lowered = Lowered { layout: Layout::new(plan, scalars), launches: Vec::new(), checks_indices: false };
    let mut lowering = Lowering { lowered, plan, precision, choose, weights: Vec::new() };
    for step in &plan.steps {
        lowering.step(step)?;
        lowering.lowered.layout.end_step();
    }
    Ok(lowering.lowered)
}

struct Lowering<'a, 'b> {
    lowered: Lowered,
    plan: &'a Plan,
    precision: Precision,
    choose: &'a mut Chooser<'b>,
    /// Weights with their copy in the arena, which the backward pass uses again.
    weights: Vec<(View, View)>,
}

impl Lowering<'_, '_> {
    fn step(&mut self, step: &Step) -> Result<(), Error> {
        match step {
            Step::Fused { shape, source, reduced, program } => {
                if let [Instruction::Load(from), Instruction::Store { view: to, .. }] = &program[..] {
                    self.keep_narrow(from, to);
                }
                self.program(Program { shape, source: source.as_ref(), reduced, instructions: program })
            }
            Step::Whole { call, output } => {
                let indexes =
                    matches!(call.operation, Operation::Gather { .. } | Operation::ScatterAdd { .. });
                self.lowered.checks_indices |= indexes;
                if let Operation::ScatterAdd { axis, .. } = call.operation {
                    let kernels = kernel::scatter_add(call, axis, output, &self.lowered.layout);
                    self.push(
                        format!("scatter add {:?}", output.shape),
                        call.inputs.iter().chain([output]),
                        kernels,
                    );
                    return Ok(());
                }
                let instructions =
                    &[Instruction::Source, Instruction::Store { value: 0, view: output.clone() }];
                self.program(Program { shape: &output.shape, source: Some(call), reduced: &[], instructions })
            }
        }
    }

    /// The planner widens the sides of products to `f32`. The digits are the same in `bf16`, which is what
    /// cuBLASLt is given, so a whole copy of such a value stays as it is held.
    fn keep_narrow(&mut self, from: &View, to: &View) {
        let is_whole = self.lowered.layout.slots[to.slot].elements == to.shape.iter().product();
        let is_scattered = |call: &Call| matches!(call.operation, Operation::ScatterAdd { .. });
        if self.lowered.layout.storage(from) == Storage::Bf16
            && is_whole
            && self.is_usable(to, Storage::F32)
            && !self.calls_that_read(to.slot).any(is_scattered)
        {
            self.lowered.layout.slots[to.slot].storage = Storage::Bf16;
        }
    }

    fn program(&mut self, program: Program) -> Result<(), Error> {
        if let Some(call) = program.source
            && let Some(request) = self.request(call, program)
            && let Some(routine) = (self.choose)(&request)?
        {
            self.library(call, program, &request, routine);
        } else {
            self.generate(program);
        }
        Ok(())
    }

    fn generate(&mut self, program: Program) {
        let kind = match (program.source, program.instructions) {
            (Some(call), _) => format!("{} (generated)", call.operation.name()),
            (None, [_, Instruction::Store { .. }]) => "copy".into(),
            (None, all) if program.reduced.is_empty() => format!("program of {}", all.len()),
            (None, all) => format!("reduction of {}", all.len()),
        };
        let kernels = kernel::fused(program, &mut self.lowered.layout);
        let views = program.views().chain(program.source.iter().flat_map(|call| &call.inputs));
        self.push(format!("{kind} {:?}", program.shape), views, kernels);
    }

    /// Adds the kernels of one step. The first is charged with all its traffic.
    fn push<'v>(
        &mut self,
        name: String,
        views: impl Iterator<Item = &'v View>,
        kernels: impl IntoIterator<Item = Kernel>,
    ) {
        let mut bytes = self.lowered.layout.traffic(views);
        let launch = |kernel| Launch {
            name: name.clone(),
            work: Work::Kernel(kernel),
            flops: 0.0,
            bytes: mem::take(&mut bytes),
        };
        self.lowered.launches.extend(kernels.into_iter().map(launch));
    }

    /// What to ask a library for, if the call is one for a library.
    fn request(&self, call: &Call, program: Program) -> Option<Request> {
        let layout = &self.lowered.layout;
        let storage = |narrow: bool| {
            if narrow && self.precision == Precision::Mixed { Storage::Bf16 } else { Storage::F32 }
        };
        if let Some(convolution) = Convolution::of(call, program.shape) {
            // cuDNN's result has its inputs' type, so what gives one vector an item stays in `f32`.
            let [.., height, width] =
                convolution.shapes[if convolution.unknown == Unknown::Image { 0 } else { 2 }];
            let inputs = storage(height * width > 1);
            return Some(Request { problem: Problem::Convolution(convolution), inputs, result: inputs });
        }
        let (Operation::MatrixProduct, [left, right]) = (&call.operation, &call.inputs[..]) else {
            return None;
        };
        let stores = program.instructions.iter().filter_map(|instruction| match instruction {
            Instruction::Store { view, .. } => Some(layout.storage(view)),
            _ => None,
        });
        let stores: Vec<_> = stores.collect();
        let result = storage(stores.contains(&Storage::Bf16) && !stores.contains(&Storage::F32));
        let work =
            left.shape.iter().product::<usize>().saturating_mul(program.shape[program.shape.len() - 1]);
        let inputs = storage(
            result == Storage::Bf16 || layout.storage(left) == Storage::Bf16 || work >= LARGE_PRODUCT,
        );
        let in_place = Product::of(&left.shape, right).filter(|_| self.is_usable(right, inputs));
        let copied = || Product::of(&left.shape, &View { strides: copy_strides(right), ..right.clone() });
        Some(Request { problem: Problem::Product(in_place.or_else(copied)?), inputs, result })
    }

    /// Whether a library can work on a view where it lies.
    fn is_usable(&self, view: &View, storage: Storage) -> bool {
        let address = self.lowered.layout.address(view);
        self.lowered.layout.storage(view) == storage
            && address.is_fixed()
            && address.offset.is_multiple_of(ALIGNMENT)
    }

    /// A copy of a view in scratch memory, with `strides`.
    fn copy(&mut self, view: &View, strides: &[usize], storage: Storage) -> View {
        let copy = View { strides: strides.into(), ..self.lowered.layout.temporary(&view.shape, storage) };
        let instructions =
            &[Instruction::Load(view.clone()), Instruction::Store { value: 0, view: copy.clone() }];
        self.generate(Program { shape: &view.shape, source: None, reduced: &[], instructions });
        copy
    }

    /// A dense view where a library can read it.
    fn stage(&mut self, view: &View, storage: Storage) -> View {
        if self.is_usable(view, storage) {
            view.clone()
        } else {
            self.copy(view, &dense_strides(&view.shape), storage)
        }
    }

    /// Stages the second input, before anything else of the step takes scratch memory.
    fn stage_second(&mut self, call: &Call, request: &Request) -> View {
        let (view, storage) = (&call.inputs[1], request.inputs);
        match &request.problem {
            Problem::Product(_) => {
                let in_place =
                    self.is_usable(view, storage) && Product::of(&call.inputs[0].shape, view).is_some();
                if in_place { view.clone() } else { self.copy(view, &copy_strides(view), storage) }
            }
            Problem::Convolution(Convolution { unknown: Unknown::Weights, .. }) => self.stage(view, storage),
            Problem::Convolution(_) => {
                let layout = &self.lowered.layout;
                let known =
                    self.weights.iter().find(|(own, copy)| own == view && layout.storage(copy) == storage);
                known.map(|(_, copy)| copy.clone()).unwrap_or_else(|| {
                    let copy = self.stage(view, storage);
                    self.lowered.layout.keep_scratch();
                    self.weights.push((view.clone(), copy.clone()));
                    copy
                })
            }
        }
    }

    fn library(&mut self, call: &Call, program: Program, request: &Request, routine: Arc<dyn Routine>) {
        let second = self.stage_second(call, request);
        let first = self.stage(&call.inputs[0], request.inputs);
        let mut instructions = program.instructions.to_vec();
        let source = instructions.iter().position(|instruction| matches!(instruction, Instruction::Source));
        let result = self
            .take_store(&mut instructions, source, request.result)
            .unwrap_or_else(|| self.lowered.layout.temporary(program.shape, request.result));
        if let Some(source) = source {
            instructions[source] = Instruction::Load(result.clone());
        }

        let layout = &mut self.lowered.layout;
        let operands = [&first, &second, &result].map(|view| layout.address(view).offset);
        let workspace = layout.scratch(routine.workspace_bytes()).offset;
        let name = format!("{} {:?} by {:?}", call.operation.name(), first.shape, second.shape);
        let (flops, bytes) = (request.problem.flops(), layout.traffic([&first, &second, &result]));
        self.lowered.launches.push(Launch {
            name,
            work: Work::Library { routine, operands, workspace },
            flops,
            bytes,
        });
        self.generate(Program { source: None, instructions: &instructions, ..program });
    }

    /// Where the program stores the source as it is, if a library can write there. That store is then dropped.
    fn take_store(
        &mut self,
        program: &mut [Instruction],
        source: Option<usize>,
        storage: Storage,
    ) -> Option<View> {
        let (position, view) =
            program.iter().enumerate().find_map(|(position, instruction)| match instruction {
                Instruction::Store { value, view } if Some(*value) == source && view.is_dense() => {
                    Some((position, view.clone()))
                }
                _ => None,
            })?;
        // Widening a weight gradient would add no digit, and programs read either storage.
        if storage == Storage::Bf16
            && self.is_usable(&view, Storage::F32)
            && self.calls_that_read(view.slot).next().is_none()
        {
            self.lowered.layout.slots[view.slot].storage = storage;
        }
        self.is_usable(&view, storage).then(|| {
            // A load that nothing reads holds the place of the store, and the compiler drops it.
            program[position] = Instruction::Load(view.clone());
            view
        })
    }

    fn calls_that_read(&self, slot: usize) -> impl Iterator<Item = &Call> {
        let calls = self.plan.steps.iter().filter_map(|step| match step {
            Step::Fused { source, .. } => source.as_ref(),
            Step::Whole { call, .. } => Some(call),
        });
        calls.filter(move |call| call.inputs.iter().any(|view| view.slot == slot))
    }
}

/// The strides for a copy of a product's right side. A transposed one stays so, which keeps the copy coalesced.
fn copy_strides(right: &View) -> tapetum_graph::Shape {
    let (mut strides, last) = (dense_strides(&right.shape), right.shape.len() - 1);
    if right.strides[last - 1] == 1 {
        (strides[last - 1], strides[last]) = (1, right.shape[last - 1]);
    }
    strides
}

#[cfg(test)]
mod tests;
