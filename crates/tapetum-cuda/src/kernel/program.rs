//! A fused program as one kernel, and a second where blocks share a reduction.

use std::cmp::Reverse;
use std::fmt::Write;

use tapetum_graph::plan::{Call, Instruction, View};
use tapetum_graph::shape::{dense_strides, memory_order};
use tapetum_graph::{Binary, DataType, LARGEST_INTEGER, Operation, Reduction, Shape, Storage, Unary};

use super::iteration::{Iteration, positions};
use super::reduction::Share;
use super::writer::Writer;
use super::{Kernel, source};
use crate::layout::{Address, Layout};

/// A fused step, whose source is computed by the kernel itself.
#[derive(Clone, Copy)]
pub struct Program<'a> {
    pub shape: &'a [usize],
    pub source: Option<&'a Call>,
    pub reduced: &'a [usize],
    pub instructions: &'a [Instruction],
}

/// The kernels that run `program`, in order. There are none if it writes nothing.
pub fn fused(program: Program, layout: &mut Layout) -> Vec<Kernel> {
    if !program.instructions.iter().any(writes) {
        return Vec::new();
    }
    let patterns = program.patterns();
    let iteration = program.iteration(&patterns, layout);
    let targets: Vec<(Reduction, Address)> = (program.instructions.iter())
        .filter_map(|instruction| match instruction {
            Instruction::Reduce { reduction, slot, .. } => Some((*reduction, layout.slots[*slot].start)),
            _ => None,
        })
        .collect();
    let (kept, lanes) = (positions(&iteration.kept), iteration.lanes);
    let share = Share::new(kept, positions(&iteration.reduced), iteration.along, lanes);
    let results = if iteration.along { kept } else { kept * lanes };
    let partials: Option<Vec<_>> = share
        .partial_bytes(results)
        .map(|bytes| targets.iter().map(|&(reduction, _)| (reduction, layout.scratch(bytes))).collect());

    let mut writer = Writer::new(layout, lanes, program.shape.iter().product());
    let body = iteration.offsets(&mut writer) + &program.statements(&iteration, &patterns, &mut writer);
    let light = program.source.is_none() && program.views().count() <= 2;
    match partials {
        _ if targets.is_empty() => vec![writer.finish_map(kept, &body)],
        None => vec![share.kernel(writer, &targets, &body, light)],
        Some(partials) => {
            vec![
                share.kernel(writer, &partials, &body, light),
                share.merge(layout, results, &partials, &targets),
            ]
        }
    }
}

fn writes(instruction: &Instruction) -> bool {
    matches!(instruction, Instruction::Store { .. } | Instruction::Reduce { .. })
}

impl Program<'_> {
    /// What it loads and stores.
    pub fn views(&self) -> impl Iterator<Item = &View> {
        self.instructions.iter().filter_map(|instruction| match instruction {
            Instruction::Load(view) | Instruction::Store { view, .. } => Some(view),
            _ => None,
        })
    }

    /// Strides without those of the axes that have one position, which mean nothing.
    fn pattern(&self, strides: &[usize]) -> Shape {
        self.shape.iter().zip(strides).map(|(&size, &stride)| if size > 1 { stride } else { 0 }).collect()
    }

    /// The distinct strides. With a source, the first gives the position that it is asked for.
    fn patterns(&self) -> Vec<Shape> {
        let mut patterns = Vec::from_iter(self.source.map(|_| self.pattern(&dense_strides(self.shape))));
        for pattern in self.views().map(|view| self.pattern(&view.strides)) {
            if !patterns.contains(&pattern) {
                patterns.push(pattern);
            }
        }
        patterns
    }

    fn iteration(&self, patterns: &[Shape], layout: &Layout) -> Iteration {
        let mut order = memory_order(self.shape.len());
        // A copy follows its target, so that it writes whole cache lines.
        if let (None, [_, Instruction::Store { view, .. }]) = (self.source, self.instructions) {
            order.sort_by_key(|&axis| Reverse(view.strides[axis]));
        }
        // A thread moves 16 bytes of the narrowest floats at a time.
        let narrow = self.views().any(|view| layout.slots[view.slot].storage != Storage::F32);
        let most_lanes = if narrow { 8 } else { 4 };
        let most_lanes = self.source.map_or(most_lanes, |call| source::lanes(call, most_lanes));
        let patterns: Vec<_> = patterns.iter().map(|pattern| &pattern[..]).collect();
        Iteration::new(self.shape, &order, self.reduced, &patterns, most_lanes)
    }

    fn statements(&self, iteration: &Iteration, patterns: &[Shape], writer: &mut Writer) -> String {
        // The arguments of `load` or `store` that say where a thread's vector lies.
        let place = |view: &View, writer: &mut Writer| {
            let own = self.pattern(&view.strides);
            let pattern = patterns.iter().position(|pattern| *pattern == own).expect("listed with the rest");
            let start = format!("{} + offset{pattern}", writer.start(view));
            match iteration.lane_strides[pattern] {
                _ if iteration.is_packed(pattern, view.offset) => start,
                0 => format!("{start}, 0"),
                stride => format!("{start}, {}", writer.index(stride)),
            }
        };
        let (mut text, mut states) = (String::new(), 0..);
        for (number, instruction) in self.instructions.iter().enumerate() {
            let define = |expression: String| format!("Values value{number} = {expression};");
            let statement = match instruction {
                Instruction::Source => {
                    define(source::expression(self.source.expect("a source"), self.shape, "offset0", writer))
                }
                Instruction::Load(view) => define(format!("load({})", place(view, writer))),
                Instruction::Scalar(scalar) => {
                    let entry = writer.word(writer.layout.scalar_entry(*scalar));
                    define(writer.constant(&format!("scalar(arguments.table, {entry})")))
                }
                Instruction::Apply { operation, operands } => {
                    let operands: Vec<_> =
                        operands.iter().map(|value| format!("value{value}[lane]")).collect();
                    let result = arithmetic(operation, &operands);
                    format!("Values value{number};\nEACH_LANE value{number}[lane] = {result};")
                }
                Instruction::Store { value, view } => {
                    format!("store(value{value}, {});", place(view, writer))
                }
                Instruction::Reduce { value, .. } => {
                    let state = states.next().expect("endless");
                    format!("EACH_LANE state{state}[lane].add(value{value}[lane], seen);")
                }
            };
            let _ = writeln!(text, "{statement}");
        }
        text
    }
}

/// An element-wise operation in CUDA's exact maths, which is what NVRTC gives by default.
fn arithmetic(operation: &Operation, operands: &[String]) -> String {
    match (operation, operands) {
        (Operation::Cast(data_type), [x]) => match data_type {
            DataType::Float => x.clone(),
            DataType::Integer => format!("whole({x}, -{LARGEST_INTEGER}.0f, {LARGEST_INTEGER}.0f)"),
            DataType::Byte => format!("whole({x}, 0.0f, 255.0f)"),
            DataType::Bool => format!("{x} != 0.0f"),
        },
        (Operation::Unary(function), [x]) => match function {
            Unary::Negate => format!("-{x}"),
            Unary::Abs => format!("fabsf({x})"),
            Unary::Floor => format!("floorf({x})"),
            Unary::Sqrt => format!("sqrtf({x})"),
            Unary::Exp => format!("expf({x})"),
            Unary::Log => format!("logf({x})"),
            Unary::Cos => format!("cosf({x})"),
            Unary::Sin => format!("sinf({x})"),
            Unary::Tanh => format!("tanhf({x})"),
            Unary::Sigmoid => format!("1.0f / (1.0f + expf(-{x}))"),
            Unary::Erf => format!("erff({x})"),
            Unary::Relu => format!("{x} < 0.0f ? 0.0f : {x}"),
            Unary::Gelu => format!("{x} * normcdff({x})"),
            Unary::GeluSlope => format!("normcdff({x}) + {x} * expf(-0.5f * {x} * {x}) * 0.39894228f"),
        },
        (Operation::Binary(function), [x, y]) => match function {
            Binary::Add => format!("{x} + {y}"),
            Binary::Subtract => format!("{x} - {y}"),
            Binary::Multiply => format!("{x} * {y}"),
            Binary::Divide => format!("{x} / {y}"),
            Binary::Power => format!("powf({x}, {y})"),
            Binary::Maximum => format!("maximum({x}, {y})"),
            Binary::Minimum => format!("minimum({x}, {y})"),
            Binary::Less => format!("{x} < {y}"),
            Binary::LessEqual => format!("{x} <= {y}"),
            Binary::Equal => format!("{x} == {y}"),
            Binary::ReluGradient => format!("{y} <= 0.0f ? 0.0f : {x}"),
        },
        (Operation::Select, [condition, yes, no]) => format!("{condition} != 0.0f ? {yes} : {no}"),
        _ => unreachable!("{operation:?} is not element-wise"),
    }
}
