//! One thread's way through some rows and columns of a program.

use std::ops::Range;

use tapetum_graph::Storage;

use super::arithmetic::{self, Stream, TURN};
use super::reduce::Accumulator;
use super::{BLOCK, Code, Number, Register, Rows, Running};
use crate::ahead::{self, Ahead};

use crate::memory::Scratch;
use crate::simd::{Bf16, Element, LANES, Simd, copy_vectors, finish_streams, vectorized};

/// The distance between registers: a block, and room for loops to run past it.
pub const REGISTER: usize = BLOCK + TURN + LANES;

/// How many blocks ahead a pass over consecutive rows asks for memory.
const LOOK_AHEAD: usize = 4;

macro_rules! with_element {
    ($storage:expr, $element:ident => $body:expr) => {
        match $storage {
            Storage::F32 => with_element!(@ $element = f32, $body),
            Storage::Bf16 => with_element!(@ $element = Bf16, $body),
            Storage::U8 => with_element!(@ $element = u8, $body),
        }
    };
    (@ $element:ident = $type:ty, $body:expr) => {{
        type $element = $type;
        $body
    }};
}

pub struct Pass<'a> {
    running: Running<'a>,
    blocks: *mut f32,
    scalars: *mut f32,
    columns: Range<usize>,
    block_rows: usize,
    /// The rows since `begin`.
    rows_seen: usize,
}

impl<'a> Running<'a> {
    pub unsafe fn pass(self, memory: &mut Scratch) -> Pass<'a> {
        let program = self.program;
        let blocks = memory.floats(program.registers * REGISTER + program.numbers.len() * TURN);
        let scalars = blocks.add(program.registers * REGISTER);
        for (index, number) in program.numbers.iter().enumerate() {
            let value = match *number {
                Number::Host(index) => self.frame.scalars[index],
                Number::Memory(at) => {
                    with_element!(at.storage, E => (*self.frame.address::<E>(at).at(0)).to_f32())
                }
            };
            scalars.add(index * TURN).cast::<[f32; TURN]>().write([value; TURN]);
        }
        Pass { running: self, blocks, scalars, columns: 0..0, block_rows: 0, rows_seen: 0 }
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        finish_streams();
    }
}

impl Pass<'_> {
    /// Starts on at most `BLOCK` columns.
    pub unsafe fn begin(&mut self, columns: Range<usize>) {
        self.begin_within(columns.len(), columns);
    }

    /// Starts on some columns, and orders their sums as it would among `width`.
    pub unsafe fn begin_within(&mut self, width: usize, columns: Range<usize>) {
        let program = self.running.program;
        self.block_rows = (BLOCK / width).min(program.rows);
        (self.columns, self.rows_seen) = (columns, 0);
        if !program.preamble.is_empty() {
            self.execute(&program.preamble, Rows::run(0..self.block_rows), std::ptr::null());
        }
    }

    /// Runs a program that has no source.
    pub(super) unsafe fn run(&mut self, rows: Rows) {
        for block in rows.parts(self.block_rows) {
            if self.running.program.rows == 1 {
                let later = self.columns.start + LOOK_AHEAD * BLOCK;
                self.spans(block, &(later..later + BLOCK), ahead::request);
            } else {
                let start = block.start + LOOK_AHEAD * self.block_rows;
                self.spans(Rows { start, ..block }, &self.columns, ahead::request);
            }
            self.run_block(block, std::ptr::null());
        }
    }

    /// Moves `rows` of `width` floats together, from a whole number of vectors apart.
    #[inline]
    pub unsafe fn close_gaps(&self, source: *mut f32, rows: usize, width: usize, stride: usize) {
        if stride != width {
            // No row's last vector reaches the next row's old place.
            vectorized!(self.running.frame.level, simd => for row in 1..rows {
                copy_vectors(simd, source.add(row * stride), source.add(row * width), width);
            });
        }
    }

    /// Runs the program on a source's results, after which `TURN` more floats must be readable.
    pub unsafe fn consume(&mut self, rows: Rows, mut source: *const f32) {
        let width = self.columns.len();
        for block in rows.parts(self.block_rows) {
            self.run_block(block, source);
            source = source.add(block.count() * width);
        }
    }

    /// Queues the memory that these rows will touch.
    pub fn look_ahead(&self, rows: Rows, ahead: &mut Ahead) {
        self.spans(rows, &self.columns, |addresses| ahead.push(addresses));
    }

    #[inline(always)]
    fn spans(&self, rows: Rows, columns: &Range<usize>, mut visit: impl FnMut(Range<usize>)) {
        for code in &self.running.program.body {
            if let Code::Load { access, .. } | Code::Store { access, .. } = code
                && access.operand.is_far
                && !access.streams
            {
                access.spans(rows, columns, |elements| {
                    visit(self.running.frame.span(access.operand, elements))
                });
            }
        }
    }

    /// Records the reductions since `begin` as one part. Parts are counted through all sets.
    pub unsafe fn finish(&mut self, part: usize) {
        let Running { program, frame, partials } = self.running;
        for index in (0..program.reducers.len()).filter(|_| !program.across) {
            let (accumulator, target) =
                (self.accumulator(index), partials.part(index, part, self.columns.start));
            vectorized!(frame.level, simd => accumulator.finish(simd, target));
        }
    }

    unsafe fn run_block(&mut self, rows: Rows, source: *const f32) {
        self.execute(&self.running.program.body, rows, source);
        self.rows_seen += rows.count();
    }

    #[inline(never)]
    unsafe fn execute(&self, codes: &[Code], rows: Rows, source: *const f32) {
        vectorized!(self.running.frame.level, simd => self.interpret(simd, codes, rows, source));
    }

    #[inline(always)]
    unsafe fn interpret<S: Simd>(&self, simd: S, codes: &[Code], rows: Rows, source: *const f32) {
        let Running { program, frame, partials } = &self.running;
        let (columns, count) = (&self.columns.clone(), rows.count() * self.columns.len());
        for code in codes {
            match *code {
                Code::Load { ref access, to } => with_element!(access.operand.storage, E => {
                    access.load(simd, frame.address::<E>(access.operand).at(0), rows, columns, self.block(to));
                }),
                Code::Store { from, ref access, rounded } => with_element!(access.operand.storage, E => {
                    let (from, rounded) = (self.stream(from, source).0, rounded.map(|to| self.block(to)));
                    access.store(simd, frame.address::<E>(access.operand).at(0), rows, columns, from, rounded);
                }),
                Code::Apply { function, operands: [x, y, z], to } => {
                    let operands = [self.stream(x, source), self.stream(y, source), self.stream(z, source)];
                    arithmetic::apply(simd, function, operands, self.block(to), count);
                }
                Code::Reduce { from, reduction } if program.across => {
                    let (from, chunks) = (self.stream(from, source).0, program.columns.div_ceil(BLOCK));
                    for row in 0..rows.count() {
                        let target =
                            partials.part(reduction, (rows.start + row) * chunks + columns.start / BLOCK, 0);
                        self.accumulator(reduction).across(simd, from.add(row * columns.len()), target);
                    }
                }
                Code::Reduce { from, reduction } => {
                    self.accumulator(reduction).add(simd, self.stream(from, source).0, count)
                }
            }
        }
    }

    #[inline(always)]
    fn block(&self, register: usize) -> *mut f32 {
        self.blocks.wrapping_add(register * REGISTER)
    }

    #[inline(always)]
    fn stream(&self, register: Register, source: *const f32) -> Stream {
        match register {
            Register::Source => (source, TURN),
            Register::Block(register) => (self.block(register), TURN),
            Register::Scalar(index) => (self.scalars.wrapping_add(index * TURN), 0),
        }
    }

    #[inline(always)]
    fn accumulator(&self, index: usize) -> Accumulator {
        let reducer = &self.running.program.reducers[index];
        Accumulator {
            reduction: reducer.reduction,
            registers: self.block(reducer.registers),
            width: self.columns.len(),
            block_rows: self.block_rows,
            rows_seen: self.rows_seen,
        }
    }
}
