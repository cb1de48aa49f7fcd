//! Lays a step's shape out as rows and columns.

use tapetum_graph::plan::{Instruction, Place, Slot, View};
use tapetum_graph::shape::memory_order;

use super::{Access, Program, assemble};
use crate::context::Operand;

/// The bytes past which a value will have left the cache before it is read.
const CACHED: usize = 8 << 20;

/// The same for an output, which the rest of the plan pushes out.
const CACHED_OUTPUT: usize = 256 << 10;

/// Neighbouring axes that every view steps through as one.
#[derive(Clone, Copy)]
struct Dimension {
    size: usize,
    /// The fastest of the axes, whose stride the dimension has.
    axis: Option<usize>,
    reduced: bool,
}

impl Dimension {
    fn stride(&self, view: &View) -> usize {
        self.axis.map_or(0, |axis| view.strides[axis])
    }
}

/// The row dimensions, the reduced ones last, and the columns.
fn dimensions(
    shape: &[usize],
    reduced: &[usize],
    views: &[&View],
    has_source: bool,
) -> (Vec<Dimension>, Dimension) {
    let dimension =
        |axis: usize| Dimension { size: shape[axis], axis: Some(axis), reduced: reduced.contains(&axis) };
    let mut axes = memory_order(shape.len());
    // A source fixes the columns; otherwise they are as long as the views allow.
    let fixed = if has_source { axes.pop().map(dimension) } else { None };
    let mut merged: Vec<Dimension> = Vec::new();
    for next in axes.into_iter().map(dimension).filter(|next| next.size > 1) {
        match merged.last_mut() {
            Some(last)
                if last.reduced == next.reduced
                    && views.iter().all(|view| last.stride(view) == next.size * next.stride(view)) =>
            {
                *last = Dimension { size: last.size * next.size, ..next };
            }
            _ => merged.push(next),
        }
    }
    let columns = fixed.or_else(|| merged.pop()).unwrap_or(Dimension { size: 1, axis: None, reduced: false });
    merged.sort_by_key(|dimension| dimension.reduced);
    (merged, columns)
}

impl Program {
    pub fn new(
        shape: &[usize],
        reduced: &[usize],
        instructions: &[Instruction],
        has_source: bool,
        slots: &[Slot],
    ) -> Self {
        let views = instructions.iter().filter_map(|instruction| match instruction {
            Instruction::Load(view) | Instruction::Store { view, .. } => Some(view),
            _ => None,
        });
        let (rows, columns) = dimensions(shape, reduced, &views.collect::<Vec<_>>(), has_source);
        let access = |view: &View| {
            let strides = rows.iter().map(|dimension| (dimension.size, dimension.stride(view)));
            let slot = &slots[view.slot];
            let cached = if slot.place == Place::Output { CACHED_OUTPUT } else { CACHED };
            let mut access =
                Access::new(Operand::new(view, slots), strides, columns.size, columns.stride(view));
            access.streams =
                access.is_dense && view.offset == 0 && slot.elements * slot.storage.bytes() > cached;
            access
        };
        let reduces =
            instructions.iter().any(|instruction| matches!(instruction, Instruction::Reduce { .. }));
        let mut program = Self {
            rows: rows.iter().map(|row| row.size).product(),
            columns: columns.size,
            sets: rows.iter().filter(|row| reduces && !row.reduced).map(|row| row.size).product(),
            across: columns.reduced,
            numbers: Vec::new(),
            constants: Vec::new(),
            loads: Vec::new(),
            stores: Vec::new(),
            codes: Vec::new(),
            priming: Vec::new(),
            reducers: Vec::new(),
            floats: 0,
        };
        assemble::assemble(&mut program, instructions, access);
        program
    }
}
