//! Lays a step's shape out as rows and columns, and gives its values registers.

use tapetum_graph::plan::{Instruction, Place, Slot, View};
use tapetum_graph::shape::memory_order;
use tapetum_graph::{Binary, Operation, Storage};

use super::{Access, Code, Function, Number, Program, Reducer, Register, reduce};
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

/// The values that each instruction reads.
fn operands(instruction: &Instruction) -> Vec<usize> {
    match instruction {
        Instruction::Apply { operands, .. } => operands.to_vec(),
        Instruction::Store { value, .. } | Instruction::Reduce { value, .. } => vec![*value],
        _ => Vec::new(),
    }
}

fn is_binary(instruction: &Instruction, function: Binary) -> bool {
    matches!(instruction, Instruction::Apply { operation, .. } if *operation == Operation::Binary(function))
}

/// Has each sum read the factors of a product that nothing else reads. The product is left with no
/// operands, and the sum with three.
fn contract(instructions: &[Instruction], reads: &mut [Vec<usize>]) {
    for sum in (0..instructions.len()).filter(|&sum| is_binary(&instructions[sum], Binary::Add)) {
        let alone = |value: usize| reads.iter().flatten().filter(|&&read| read == value).count() == 1;
        let side = reads[sum]
            .iter()
            .position(|&value| is_binary(&instructions[value], Binary::Multiply) && alone(value));
        if let Some(side) = side {
            let (product, addend) = (reads[sum][side], reads[sum][1 - side]);
            reads[sum] = std::mem::take(&mut reads[product]);
            reads[sum].push(addend);
        }
    }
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
            Access::new(Operand::new(view, slots), strides, (columns.size > 1).then(|| columns.stride(view)))
        };
        let reduces =
            instructions.iter().any(|instruction| matches!(instruction, Instruction::Reduce { .. }));
        let mut program = Self {
            rows: rows.iter().map(|row| row.size).product(),
            columns: columns.size,
            sets: rows.iter().filter(|row| reduces && !row.reduced).map(|row| row.size).product(),
            across: columns.reduced,
            numbers: Vec::new(),
            preamble: Vec::new(),
            body: Vec::new(),
            reducers: Vec::new(),
            registers: 0,
        };
        program.translate(instructions, access);
        for code in &mut program.body {
            if let Code::Store { access, .. } = code {
                let slot = &slots[access.operand.slot];
                let cached = if slot.place == Place::Output { CACHED_OUTPUT } else { CACHED };
                access.streams = !has_source && slot.elements * slot.storage.bytes() > cached;
            }
        }
        program
    }

    fn translate(&mut self, instructions: &[Instruction], access: impl Fn(&View) -> Access) {
        let mut reads: Vec<_> = instructions.iter().map(operands).collect();
        contract(instructions, &mut reads);
        let mut registers = vec![Register::Source; instructions.len()];
        let (mut free, mut lasting) = (Vec::new(), Vec::new());
        for (position, instruction) in instructions.iter().enumerate() {
            let read_later = |value: &usize| reads[position + 1..].iter().flatten().any(|read| read == value);
            let operand =
                |index: usize| reads[position].get(index).map_or(Register::Source, |&value| registers[value]);
            let operands = [operand(0), operand(1), operand(2)];
            // Loops go element by element, so a result may take the register of an operand.
            for value in reads[position].iter().filter(|value| !read_later(value)) {
                if let Register::Block(register) = registers[*value]
                    && !lasting.contains(&register)
                    && !free.contains(&register)
                {
                    free.push(register);
                }
            }
            match instruction {
                Instruction::Source => {}
                Instruction::Scalar(index) => registers[position] = self.number(Number::Host(*index)),
                Instruction::Load(view) => {
                    let access = access(view);
                    registers[position] = if access.is_one_number() {
                        self.number(Number::Memory(access.operand))
                    } else if access.is_same_in_every_row() && self.rows > 1 {
                        let to = self.fresh(1);
                        lasting.push(to);
                        self.preamble.push(Code::Load { access, to });
                        Register::Block(to)
                    } else {
                        let to = free.pop().unwrap_or_else(|| self.fresh(1));
                        self.body.push(Code::Load { access, to });
                        Register::Block(to)
                    };
                }
                Instruction::Apply { .. } if reads[position].is_empty() => {}
                Instruction::Apply { operation, .. } => {
                    let function = match *operation {
                        Operation::Cast(data_type) => Function::Cast(data_type),
                        Operation::Unary(function) => Function::Unary(function),
                        Operation::Binary(_) if reads[position].len() == 3 => Function::MultiplyAdd,
                        Operation::Binary(function) => Function::Binary(function),
                        _ => Function::Select,
                    };
                    let to = free.pop().unwrap_or_else(|| self.fresh(1));
                    self.body.push(Code::Apply { function, operands, to });
                    registers[position] = Register::Block(to);
                }
                Instruction::Store { value, view } => {
                    let (from, access) = (self.as_block(operands[0]), access(view));
                    let rounded =
                        (access.operand.storage == Storage::Bf16 && read_later(value)).then(|| match from {
                            Register::Block(register) if !lasting.contains(&register) => register,
                            _ => free.pop().unwrap_or_else(|| self.fresh(1)),
                        });
                    registers[*value] = rounded.map_or(registers[*value], Register::Block);
                    self.body.push(Code::Store { from, access, rounded });
                }
                &Instruction::Reduce { reduction, slot, .. } => {
                    let from = self.as_block(operands[0]);
                    self.body.push(Code::Reduce { from, reduction: self.reducers.len() });
                    let result = Operand { slot, offset: 0, storage: Storage::F32, is_far: false };
                    let registers = self.fresh(reduce::planes(reduction));
                    self.reducers.push(Reducer { reduction, result, registers });
                }
            }
        }
    }

    fn fresh(&mut self, count: usize) -> usize {
        self.registers += count;
        self.registers - count
    }

    fn number(&mut self, number: Number) -> Register {
        self.numbers.push(number);
        Register::Scalar(self.numbers.len() - 1)
    }

    /// Spreads a scalar over a block, for the instructions that read nothing else.
    fn as_block(&mut self, register: Register) -> Register {
        let Register::Scalar(_) = register else { return register };
        let (to, function) = (self.fresh(1), Function::Cast(tapetum_graph::DataType::Float));
        self.preamble.push(Code::Apply { function, operands: [register; 3], to });
        Register::Block(to)
    }
}
