//! Turns a step's instructions into codes for the accumulator machine.

use tapetum_graph::plan::{Instruction, View};
use tapetum_graph::{Binary, DataType, Operation, Reduction, Storage, Unary};

use super::functions::Function;
use super::interpret::{Bank, Code, Port, REGISTER, Register, TURN};
use super::{Access, Number, Program, Reducer, Transfer, reduce};
use crate::context::Operand;

/// Fills in all of `program` but its shape.
pub fn assemble(program: &mut Program, instructions: &[Instruction], access: impl Fn(&View) -> Access) {
    let mut reads: Vec<_> = instructions.iter().map(operands).collect();
    contract(instructions, &mut reads);
    program.floats = TURN;
    let values = vec![Value::default(); instructions.len()];
    let loads = instructions.iter().filter(|instruction| matches!(instruction, Instruction::Load(_))).count();
    let mut assembler =
        Assembler { program, reads: &reads, position: 0, values, held: None, free: Vec::new() };
    for (position, instruction) in instructions.iter().enumerate() {
        assembler.position = position;
        match instruction {
            Instruction::Source => {
                assembler.values[position].home = Some(Register { bank: Bank::Source, start: 0 })
            }
            Instruction::Scalar(index) => assembler.number(Number::Host(*index)),
            Instruction::Load(view) => assembler.load(access(view)),
            Instruction::Apply { .. } if reads[position].is_empty() => {}
            // It was computed with its twin.
            Instruction::Apply { .. } if assembler.values[position].home.is_some() => {}
            Instruction::Apply { operation, .. } => match gelu_and_slope(instructions, &reads, position) {
                Some(pair) => assembler.gelu_and_slope(pair),
                None => assembler.apply(operation),
            },
            Instruction::Store { value, view } => assembler.store(*value, access(view), loads),
            &Instruction::Reduce { reduction, value, slot } => assembler.reduce(reduction, value, slot),
        }
        assembler.release();
    }
    // Stores were numbered as if every load had a port.
    for code in &mut program.codes {
        if let Code::StoreF32(port) | Code::StoreBf16(port) = code {
            port.number -= (loads - program.loads.len()) as u32;
        }
    }
    if program.codes.iter().any(|code| matches!(code, Code::Variance(_))) {
        let primed = |code: &Code| match *code {
            Code::Variance(totals) => Some(Code::Put(block(totals.start as usize + 2 * REGISTER))),
            Code::Sum(_) | Code::Largest(_) => None,
            code => Some(code),
        };
        program.priming = program.codes.iter().filter_map(primed).collect();
    }
}

/// The values that an instruction reads.
fn operands(instruction: &Instruction) -> Vec<usize> {
    match instruction {
        Instruction::Apply { operands, .. } => operands.to_vec(),
        Instruction::Store { value, .. } | Instruction::Reduce { value, .. } => vec![*value],
        _ => Vec::new(),
    }
}

fn applies(instruction: &Instruction, wanted: Operation) -> bool {
    matches!(instruction, Instruction::Apply { operation, .. } if *operation == wanted)
}

/// Has each sum read the factors of a product that nothing else reads. The product is left with no
/// operands, and the sum with three.
fn contract(instructions: &[Instruction], reads: &mut [Vec<usize>]) {
    let is = |value: usize, function| applies(&instructions[value], Operation::Binary(function));
    for sum in (0..instructions.len()).filter(|&sum| is(sum, Binary::Add)) {
        let alone = |value: usize| reads.iter().flatten().filter(|&&read| read == value).count() == 1;
        let side = reads[sum].iter().position(|&value| is(value, Binary::Multiply) && alone(value));
        if let Some(side) = side {
            let (product, addend) = (reads[sum][side], reads[sum][1 - side]);
            reads[sum] = std::mem::take(&mut reads[product]);
            reads[sum].push(addend);
        }
    }
}

/// The positions of a GELU and of the slope at the same operand, if one of them is at `position`.
fn gelu_and_slope(instructions: &[Instruction], reads: &[Vec<usize>], position: usize) -> Option<[usize; 2]> {
    let find = |function| {
        let is_wanted = |other: &usize| applies(&instructions[*other], Operation::Unary(function));
        (position..instructions.len()).filter(is_wanted).find(|&other| reads[other] == reads[position])
    };
    Some([find(Unary::Gelu)?, find(Unary::GeluSlope)?]).filter(|pair| pair.contains(&position))
}

fn block(start: usize) -> Register {
    Register { bank: Bank::Block, start: start as u32 }
}

/// Where a value can be had, besides the accumulator.
#[derive(Clone, Copy, Default)]
struct Value {
    home: Option<Register>,
    /// Whether its home is free for another once it is dead.
    is_temporary: bool,
    load: Option<Code>,
}

struct Assembler<'a> {
    program: &'a mut Program,
    reads: &'a [Vec<usize>],
    position: usize,
    values: Vec<Value>,
    /// The value in the accumulator.
    held: Option<usize>,
    free: Vec<Register>,
}

impl Assembler<'_> {
    fn reserve(&mut self, floats: usize) -> usize {
        self.program.floats += floats;
        self.program.floats - floats
    }

    fn is_read_from(&self, position: usize, value: usize) -> bool {
        self.reads[position..].iter().flatten().any(|&read| read == value)
    }

    /// Frees the registers of values that this instruction was the last to read.
    fn release(&mut self) {
        for &value in &self.reads[self.position] {
            if !self.is_read_from(self.position + 1, value) {
                self.forget(value);
            }
        }
    }

    fn forget(&mut self, value: usize) {
        let Value { home, is_temporary, .. } = std::mem::take(&mut self.values[value]);
        self.free.extend(home.filter(|_| is_temporary));
    }

    /// Saves the accumulator, if it would otherwise be lost to the instructions from `position` on.
    fn save(&mut self, position: usize) {
        if let Some(held) = self.held.filter(|&held| self.is_read_from(position, held))
            && self.values[held].load.is_none()
        {
            self.home(held);
        }
    }

    /// Brings a value into the accumulator.
    fn hold(&mut self, value: usize) {
        if self.held != Some(value) {
            self.save(self.position);
            let Value { home, load, .. } = self.values[value];
            self.program.codes.push(home.map(Code::Get).or(load).expect("a live value is somewhere"));
            self.held = Some(value);
        }
    }

    /// Brings a value into a register.
    fn home(&mut self, value: usize) -> Register {
        self.values[value].home.unwrap_or_else(|| {
            self.hold(value);
            let register = self.temporary(value);
            self.program.codes.push(Code::Put(register));
            register
        })
    }

    /// Gives a value a register for as long as it lives.
    fn temporary(&mut self, value: usize) -> Register {
        let fresh = |this: &mut Self| Register { bank: Bank::Turn, start: this.reserve(TURN) as u32 };
        let register = self.free.pop().unwrap_or_else(|| fresh(self));
        (self.values[value].home, self.values[value].is_temporary) = (Some(register), true);
        register
    }

    fn number(&mut self, number: Number) {
        let start = self.reserve(TURN);
        self.program.numbers.push((number, start));
        self.values[self.position].home = Some(Register { bank: Bank::Turn, start: start as u32 });
    }

    fn load(&mut self, mut access: Access) {
        access.streams = false;
        if access.is_one_number() {
            return self.number(Number::Memory(access.operand));
        }
        let (register, number) = (self.reserve(REGISTER), self.program.loads.len() as u32);
        let value = &mut self.values[self.position];
        let port = Port { number, register: block(register), is_dense: true, streams: false };
        match access.operand.storage {
            _ if !access.is_dense => value.home = Some(port.register),
            Storage::Bf16 => value.load = Some(Code::LoadBf16(port)),
            _ => value.load = Some(Code::LoadF32(port)),
        }
        let is_constant = access.is_same_in_every_row() && self.program.rows > 1;
        let transfers = if is_constant { &mut self.program.constants } else { &mut self.program.loads };
        transfers.push(Transfer { access, register });
    }

    fn store(&mut self, value: usize, access: Access, loads: usize) {
        self.hold(value);
        let (register, number) = (self.reserve(REGISTER), (loads + self.program.stores.len()) as u32);
        let port =
            Port { number, register: block(register), is_dense: access.is_dense, streams: access.streams };
        if access.operand.storage == Storage::Bf16 {
            self.program.codes.push(Code::StoreBf16(port));
            // Only the accumulator has it as it was rounded.
            self.forget(value);
        } else {
            self.program.codes.push(Code::StoreF32(port));
        }
        self.program.stores.push(Transfer { access, register });
    }

    fn reduce(&mut self, reduction: Reduction, value: usize, slot: usize) {
        self.hold(value);
        let registers = self.reserve(reduce::planes(reduction) * REGISTER);
        self.program.codes.push(match reduction {
            _ if self.program.across => Code::Put(block(registers)),
            Reduction::Sum => Code::Sum(block(registers)),
            Reduction::Max => Code::Largest(block(registers)),
            Reduction::Variance => Code::Variance(block(registers)),
        });
        let result = Operand { slot, offset: 0, storage: Storage::F32, is_far: false };
        self.program.reducers.push(Reducer { reduction, result, registers });
    }

    fn apply(&mut self, operation: &Operation) {
        let reads = &self.reads[self.position];
        // The operand for the accumulator is one that has no register, so that it needs none.
        let rank = |&index: &usize| {
            let is_held = self.held == Some(reads[index]);
            (self.values[reads[index]].home.is_some() || is_held, !is_held)
        };
        let lead = (0..reads.len()).min_by_key(rank).expect("an operation has operands");
        let either = |first: fn(Register) -> Code, second: fn(Register) -> Code| [first, second][lead];
        let binary = match operation {
            Operation::Binary(Binary::Add) if reads.len() == 2 => Some(either(Code::Add, Code::Add)),
            Operation::Binary(Binary::Subtract) => Some(either(Code::Subtract, Code::SubtractFrom)),
            Operation::Binary(Binary::Multiply) => Some(either(Code::Multiply, Code::Multiply)),
            Operation::Binary(Binary::Divide) => Some(either(Code::Divide, Code::DivideInto)),
            Operation::Binary(Binary::Maximum) => Some(either(Code::Maximum, Code::Maximum)),
            Operation::Binary(Binary::Minimum) => Some(either(Code::Minimum, Code::Minimum)),
            Operation::Binary(Binary::ReluGradient) => Some(either(Code::Masked, Code::Mask)),
            _ => None,
        };
        let code = match (operation, binary) {
            (_, Some(code)) => Some(code(self.home(reads[1 - lead]))),
            (Operation::Binary(Binary::Add), _) if lead == 2 => {
                Some(Code::AddProduct(self.home(reads[0]), self.home(reads[1])))
            }
            (Operation::Binary(Binary::Add), _) => {
                Some(Code::MultiplyAdd(self.home(reads[1 - lead]), self.home(reads[2])))
            }
            (Operation::Unary(Unary::Negate), _) => Some(Code::Negate),
            (Operation::Unary(Unary::Sqrt), _) => Some(Code::Sqrt),
            (Operation::Unary(Unary::Relu), _) => Some(Code::Relu),
            (Operation::Cast(DataType::Float), _) => None,
            _ => return self.call(operation),
        };
        self.hold(reads[lead]);
        self.replace(code);
    }

    fn call(&mut self, operation: &Operation) {
        let function = match *operation {
            Operation::Cast(data_type) => Function::Cast(data_type),
            Operation::Unary(function) => Function::Unary(function),
            Operation::Binary(function) => Function::Binary(function),
            _ => Function::Select,
        };
        let reads = &self.reads[self.position];
        let operands = [0, 1, 2].map(|index| self.home(reads[index.min(reads.len() - 1)]));
        self.replace(Some(Code::Call(function, operands)));
    }

    fn gelu_and_slope(&mut self, [gelu, slope]: [usize; 2]) {
        let operand = self.home(self.reads[self.position][0]);
        let operands = [operand, self.temporary(slope), operand];
        self.replace(Some(Code::Call(Function::GeluAndSlope, operands)));
        self.held = Some(gelu);
        if gelu != self.position {
            self.home(gelu);
        }
    }

    /// Adds the code that leaves this instruction's value in the accumulator.
    fn replace(&mut self, code: Option<Code>) {
        self.save(self.position + 1);
        self.program.codes.extend(code);
        self.held = Some(self.position);
    }
}
