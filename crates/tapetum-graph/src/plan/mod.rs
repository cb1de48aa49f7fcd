//! Turns a graph into steps that a device runs in order.
//!
//! Views become strides. Element-wise operations and reductions over one shape become a single
//! program, which rides on the convolution or product that feeds it. Values that no longer have a
//! reader give up their memory.

mod fusion;
mod memory;
mod storage;
mod view;

pub use view::View;

use crate::{Error, Graph, Operation, Precision, Reduction, Shape, Storage};

/// Bytes that a device leaves after every value, so that kernels may read whole vectors.
pub const PADDING: usize = 128;

/// A graph after fusion, layout and memory planning.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Every value that reaches memory.
    pub slots: Vec<Slot>,
    /// The work, in order.
    pub steps: Vec<Step>,
    /// The slot of each of the graph's outputs.
    pub outputs: Vec<usize>,
    /// The memory that all [`Place::Arena`] slots share.
    pub arena_bytes: usize,
}

impl Plan {
    /// Plans a graph whose inputs are held as `inputs` says, one entry for each.
    pub fn new(graph: &Graph, inputs: &[Storage], precision: Precision) -> Result<Self, Error> {
        graph.validate()?;
        let mut plan = fusion::fuse(graph, storage::choose(graph, inputs, precision)?);
        memory::place(&mut plan);
        Ok(plan)
    }
}

/// A dense run of elements.
#[derive(Clone, Debug)]
pub struct Slot {
    /// How they are held.
    pub storage: Storage,
    /// How many there are.
    pub elements: usize,
    /// Where they are.
    pub place: Place,
}

/// Where a slot's memory comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The graph's input of this number.
    Input(usize),
    /// A new buffer that the run returns.
    Output,
    /// This many bytes into the arena.
    Arena(usize),
}

/// An operation that is not element-wise, with its inputs in memory.
///
/// Each input is dense, but for a product's right side. That side, weights, indices and what is
/// scattered are `f32`. A key is bytes, what is gathered may be anything, and the rest are `f32` or
/// `bf16`.
#[derive(Clone, Debug)]
pub struct Call {
    /// What is computed.
    pub operation: Operation,
    /// What it reads.
    pub inputs: Vec<View>,
}

/// One launch of a kernel.
#[derive(Clone, Debug)]
pub enum Step {
    /// Runs a program at every element of `shape`.
    Fused {
        /// The shape that all of the program's views have.
        shape: Shape,
        /// A convolution, product or pool whose result is [`Instruction::Source`].
        source: Option<Call>,
        /// The axes that its reductions share. With a source, they are all but the fastest.
        reduced: Shape,
        /// The instructions. Each names its operands by their position in this list.
        program: Vec<Instruction>,
    },
    /// Writes an operation's whole result densely: `Gather` as its input is held, attention as its slot says,
    /// and others as `f32`.
    #[allow(missing_docs)]
    Whole { call: Call, output: View },
}

/// What a fused step does at each element.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Instruction {
    /// The result of the step's source.
    Source,
    /// An element of memory.
    Load(View),
    /// The run's scalar of this number.
    Scalar(usize),
    /// An element-wise operation.
    Apply { operation: Operation, operands: Shape },
    /// Writes a value. Later instructions see it as it was rounded for storage, so statistics
    /// describe exactly what is in memory.
    Store { value: usize, view: View },
    /// Reduces a value into a slot, dense in the step's memory order.
    Reduce { reduction: Reduction, value: usize, slot: usize },
}

impl Step {
    /// Every slot that the step reads or writes.
    pub fn slots(&self) -> Vec<usize> {
        let (call, program, output) = match self {
            Self::Fused { source, program, .. } => (source.as_ref(), &program[..], None),
            Self::Whole { call, output } => (Some(call), &[][..], Some(output.slot)),
        };
        let touched = program.iter().filter_map(|instruction| match instruction {
            Instruction::Load(view) | Instruction::Store { view, .. } => Some(view.slot),
            Instruction::Reduce { slot, .. } => Some(*slot),
            _ => None,
        });
        call.iter().flat_map(|call| &call.inputs).map(|view| view.slot).chain(touched).chain(output).collect()
    }
}
