//! One thread's way through some rows and columns of a program.

use std::ops::Range;

use smallvec::SmallVec;
use tapetum_graph::{Reduction, Storage};

use super::interpret::{Block, Code, TURN};
use super::reduce::Accumulator;
use super::{BLOCK, Number, Rows, Running, Transfer};
use crate::ahead::Ahead;
use crate::memory::Scratch;
use crate::simd::{Bf16, Element, PAIR, Simd, copy_vectors, fill_vectors, finish_streams, splat, vectorized};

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

/// The rows of a block: whole pairs if they can be, and then as many as fill its turns best.
pub fn block_rows(width: usize) -> usize {
    let unit = PAIR >> width.trailing_zeros().min(PAIR.ilog2());
    let unit = if unit * width <= BLOCK { unit } else { 1 };
    let rows = |turns: usize| turns * TURN / (unit * width) * unit;
    [4, 3, 2].into_iter().max_by_key(|&turns| rows(turns) * 12 / turns).map_or(1, rows)
}

/// Where the pairs of a block lie in dense memory, from its first element.
#[derive(Default)]
struct Pattern {
    /// The lines, length, pitch, spacing and width that it is for.
    key: [usize; 5],
    pairs: [usize; BLOCK / PAIR],
    /// Whether a pair would straddle two runs of elements, so that there are none.
    is_ragged: bool,
    is_aligned: bool,
}

impl Pattern {
    #[inline(never)]
    fn set(&mut self, key @ [lines, length, pitch, spacing, width]: [usize; 5], columns: usize) {
        let (runs, run) =
            if width == columns && spacing == 1 { (1, length * width) } else { (length, width) };
        (self.key, self.is_aligned) = (key, columns.is_multiple_of(PAIR) || lines * runs == 1);
        self.is_ragged = !run.is_multiple_of(PAIR) && lines * runs > 1;
        if self.is_ragged {
            return;
        }
        let (mut line, mut row, mut element) = (0, 0, 0);
        // The pairs after the last start again, since whole turns are loaded.
        for pair in &mut self.pairs[..(lines * length * width).next_multiple_of(TURN) / PAIR] {
            *pair = (line * pitch + row * spacing) * columns + element;
            element += PAIR;
            if element >= run {
                (row, element) = (row + 1, 0);
                if row == runs {
                    (line, row) = (if line + 1 == lines { 0 } else { line + 1 }, 0);
                }
            }
        }
    }
}

pub struct Pass<'a> {
    running: Running<'a>,
    registers: *mut f32,
    /// The first element of each load, and then of each store.
    memory: SmallVec<[*mut u8; 8]>,
    /// Whether a load or a store always goes through its register.
    is_scattered: bool,
    columns: Range<usize>,
    block_rows: usize,
    /// The rows since `begin`.
    rows_seen: usize,
    pattern: Pattern,
}

impl<'a> Running<'a> {
    pub unsafe fn pass(self, memory: &mut Scratch) -> Pass<'a> {
        let Running { program, frame, .. } = self;
        let registers = memory.floats(program.floats);
        vectorized!(frame.level, simd => for &(number, register) in &program.numbers {
            let value = match number {
                Number::Host(index) => frame.scalars[index],
                Number::Memory(at) => with_element!(at.storage, E => (*frame.address::<E>(at).at(0)).to_f32()),
            };
            fill_vectors(splat(simd, value), registers.add(register), TURN);
        });
        let accesses = || program.loads.iter().chain(&program.stores).map(|transfer| &transfer.access);
        Pass {
            running: self,
            registers,
            memory: accesses().map(|access| frame.address(access.operand).at(0)).collect(),
            is_scattered: accesses().any(|access| !access.is_dense),
            columns: 0..0,
            block_rows: 0,
            rows_seen: 0,
            pattern: Pattern::default(),
        }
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
        self.begin_in_blocks(block_rows(columns.len()), columns);
    }

    /// The same in blocks of a given size, on which the order of the sums depends.
    pub unsafe fn begin_in_blocks(&mut self, rows: usize, columns: Range<usize>) {
        let program = self.running.program;
        (self.block_rows, self.columns, self.rows_seen) = (rows.min(program.rows), columns, 0);
        if !program.constants.is_empty() {
            self.load(&program.constants, &Rows::run(0..self.block_rows), true);
        }
    }

    /// Runs a program that has no source.
    pub(super) unsafe fn run(&mut self, rows: Rows) {
        self.consume(rows, std::ptr::null());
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

    /// Runs the program on a source's results, after which a turn more must be readable.
    pub unsafe fn consume(&mut self, rows: Rows, mut source: *const f32) {
        let Running { program, frame, .. } = self.running;
        let is_alone = source.is_null();
        if self.rows_seen == 0 && !program.across && !program.reducers.is_empty() {
            if !program.priming.is_empty() {
                self.run_block(&program.priming, Rows::run(rows.start..rows.start + 1), source, false);
            }
            vectorized!(frame.level, simd => for index in 0..program.reducers.len() {
                self.accumulator(index).clear(simd);
            });
        }
        for block in rows.parts(self.block_rows) {
            self.run_block(&program.codes, block, source, is_alone);
            source = source.wrapping_add(block.count() * self.columns.len());
        }
        self.rows_seen += rows.count();
    }

    /// Queues the memory that these rows will touch.
    pub fn look_ahead(&self, rows: Rows, ahead: &mut Ahead) {
        let Running { program, frame, .. } = &self.running;
        for Transfer { access, .. } in program.loads.iter().chain(&program.stores) {
            if let Some((first, stride)) = access.line(rows.start, self.columns.start)
                && access.operand.is_far
                && !access.streams
            {
                let stride = stride * access.operand.storage.bytes();
                let row = frame.span(access.operand, first..first + self.columns.len());
                for shift in (0..rows.lines).map(|line| line * rows.pitch * stride) {
                    ahead.push_rows(row.start + shift..row.end + shift, stride * rows.spacing, rows.length);
                }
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

    #[inline(always)]
    unsafe fn run_block(&mut self, codes: &[Code], rows: Rows, source: *const f32, fetches: bool) {
        let (program, level, width) = (self.running.program, self.running.frame.level, self.columns.len());
        let key = [rows.lines, rows.length, rows.pitch, rows.spacing, width];
        if self.pattern.key.iter().zip(key).fold(0, |bits, (old, new)| bits | old ^ new) != 0 {
            self.pattern.set(key, program.columns);
        }
        let (first, pairs) = (
            rows.start * program.columns + self.columns.start,
            (!self.pattern.is_ragged).then_some(&self.pattern.pairs),
        );
        let is_staged = self.is_scattered || pairs.is_none();
        if is_staged {
            self.load(&program.loads, &rows, pairs.is_none());
        }
        let block = Block {
            level,
            has_bf16: self.running.frame.has_bf16,
            registers: self.registers,
            source,
            count: rows.count() * width,
            memory: &self.memory,
            first,
            pairs,
            is_aligned: self.pattern.is_aligned && first.is_multiple_of(PAIR),
            fetches,
        };
        block.run(codes);
        if is_staged || program.across {
            self.unload(&rows, pairs.is_none());
        }
    }

    /// Fills the registers of the scattered loads, or of `all`.
    #[inline(never)]
    unsafe fn load(&self, loads: &[Transfer], rows: &Rows, all: bool) {
        let frame = &self.running.frame;
        vectorized!(frame.level, simd => for Transfer { access, register } in loads {
            with_element!(access.operand.storage, E => if all || !access.is_dense {
                let base = frame.address::<E>(access.operand).at(0);
                access.load(simd, base, *rows, &self.columns, self.registers.add(*register));
            });
        });
    }

    /// Empties the registers of the scattered stores, or of `all`, and of reductions along rows.
    #[inline(never)]
    unsafe fn unload(&self, rows: &Rows, all: bool) {
        vectorized!(self.running.frame.level, simd => self.unload_on(simd, *rows, all));
    }

    #[inline(always)]
    unsafe fn unload_on<S: Simd>(&self, simd: S, rows: Rows, all: bool) {
        let (Running { program, frame, partials }, columns) = (&self.running, &self.columns);
        for Transfer { access, register } in &program.stores {
            with_element!(access.operand.storage, E => if all || !access.is_dense {
                access.store(simd, frame.address::<E>(access.operand).at(0), rows, columns, self.registers.add(*register));
            });
        }
        let chunks = program.columns.div_ceil(BLOCK);
        for index in (0..program.reducers.len()).filter(|_| program.across) {
            let accumulator = self.accumulator(index);
            let result = frame.address::<f32>(program.reducers[index].result);
            for row in 0..rows.count() {
                if program.reduces_single_rows() {
                    let mut planes = [0.0; 3];
                    accumulator.across(
                        simd,
                        accumulator.registers.add(row * columns.len()),
                        (planes.as_mut_ptr(), 1),
                    );
                    let is_variance = accumulator.reduction == Reduction::Variance;
                    *result.at(rows.start + row) =
                        if is_variance { planes[1] / planes[2] } else { planes[0] };
                    continue;
                }
                let target = partials.part(index, (rows.start + row) * chunks + columns.start / BLOCK, 0);
                accumulator.across(simd, accumulator.registers.add(row * columns.len()), target);
            }
        }
    }

    #[inline(always)]
    fn accumulator(&self, index: usize) -> Accumulator {
        let reducer = &self.running.program.reducers[index];
        Accumulator {
            reduction: reducer.reduction,
            registers: self.registers.wrapping_add(reducer.registers),
            width: self.columns.len(),
            block_rows: self.block_rows,
            rows_seen: self.rows_seen,
        }
    }
}
