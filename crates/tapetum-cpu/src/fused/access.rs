//! Moves blocks between memory and registers.

use std::ops::Range;

use tapetum_graph::shape::offset;
use tapetum_graph::{Shape, Storage};

use crate::context::Operand;
use crate::simd::{Element, LANES, Simd, copy_vectors, fill_vectors, load, splat, starts, store_first};

/// The rows of a block: `lines` runs, whose starts are `pitch` apart, of `length` rows that are `spacing` apart.
#[derive(Clone, Copy)]
pub struct Rows {
    pub start: usize,
    pub lines: usize,
    pub length: usize,
    pub pitch: usize,
    pub spacing: usize,
}

impl Rows {
    pub fn run(rows: Range<usize>) -> Self {
        Self { start: rows.start, lines: 1, length: rows.len(), pitch: 0, spacing: 1 }
    }

    #[inline(always)]
    pub fn count(self) -> usize {
        self.lines * self.length
    }

    /// Cuts the rows into parts of at most `most`.
    #[inline(always)]
    pub fn parts(self, most: usize) -> impl Iterator<Item = Self> {
        let (mut rest, mut done) = (self, 0);
        std::iter::from_fn(move || {
            if rest.lines == 0 {
                return None;
            }
            let mut part = rest;
            if rest.length > most {
                (part.start, part.lines, part.length) =
                    (rest.start + done * rest.spacing, 1, most.min(rest.length - done));
                done += most;
                if done < rest.length {
                    return Some(part);
                }
                done = 0;
            } else if rest.count() > most {
                part.lines = most / rest.length;
            }
            (rest.lines, rest.start) = (rest.lines - part.lines, rest.start + part.lines * rest.pitch);
            Some(part)
        })
    }
}

/// How a view is addressed by row and column.
#[derive(Debug)]
pub struct Access {
    pub operand: Operand,
    /// Whether stores bypass the cache, which saves reading what they overwrite.
    pub streams: bool,
    /// Whether it holds floats, row after row with no gaps.
    pub is_dense: bool,
    sizes: Shape,
    strides: Shape,
    /// The step from any row to the next, if it is always the same.
    row_stride: Option<usize>,
    /// `None` if there is only one column.
    column_stride: Option<usize>,
}

impl Access {
    /// `rows` gives the size and stride of each row dimension, the slowest first.
    pub fn new(
        operand: Operand,
        rows: impl Iterator<Item = (usize, usize)>,
        columns: usize,
        column_stride: usize,
    ) -> Self {
        let (sizes, strides): (Shape, Shape) = rows.unzip();
        let even = (1..sizes.len()).all(|next| strides[next - 1] == sizes[next] * strides[next]);
        let row_stride = even.then(|| strides.last().copied().unwrap_or(0));
        let column_stride = (columns > 1).then_some(column_stride);
        let is_dense = column_stride.unwrap_or(1) == 1
            && (sizes.is_empty() || row_stride == Some(columns))
            && operand.storage != Storage::U8;
        Self { operand, streams: false, is_dense, sizes, strides, row_stride, column_stride }
    }

    pub fn is_same_in_every_row(&self) -> bool {
        self.row_stride == Some(0)
    }

    pub fn is_one_number(&self) -> bool {
        self.is_same_in_every_row() && self.column_stride.unwrap_or(0) == 0
    }

    #[inline(always)]
    fn step(&self) -> usize {
        self.column_stride.unwrap_or(1)
    }

    /// The block as runs of elements that follow each other in memory: the first element of each, and
    /// their length.
    #[inline(always)]
    fn pieces(&self, rows: Rows, columns: &Range<usize>) -> (impl Iterator<Item = usize>, usize) {
        let (width, shift) = (columns.len(), columns.start * self.step());
        let joined = self.step() == 1 && self.row_stride == Some(width) && rows.spacing == 1;
        let (per_line, length) = if joined { (1, rows.length * width) } else { (rows.length, width) };
        let stride = self.strides.last().copied().unwrap_or(0);
        let jump = stride * rows.spacing;
        // Finding a row takes divisions, so it is stepped to as long as its neighbours are evenly spaced.
        let (mut line, mut index, mut element, mut even) = (rows.start, 0, 0, 0);
        let starts = (0..rows.lines * per_line).map(move |_| {
            if index == per_line {
                (line, index, even) = (line + rows.pitch, 0, 0);
            }
            let row = line + index * rows.spacing;
            (element, even) = match (self.row_stride, self.sizes.last()) {
                _ if even > 0 => (element + jump, even - 1),
                (None, Some(size)) => {
                    (offset(row, &self.sizes, &self.strides), (size - 1 - row % size) / rows.spacing)
                }
                _ => (row * stride, per_line),
            };
            index += 1;
            element + shift
        });
        (starts, length)
    }

    /// Fills a register. Each piece may spill into the next one's place, which is written after it.
    #[inline(always)]
    pub unsafe fn load<S: Simd, E: Element>(
        &self,
        simd: S,
        base: *const E,
        rows: Rows,
        columns: &Range<usize>,
        to: *mut f32,
    ) {
        let ((pieces, length), step) = (self.pieces(rows, columns), self.step());
        for (piece, first) in pieces.enumerate() {
            let (source, to) = (base.add(first), to.add(piece * length));
            match step {
                1 => copy_vectors(simd, source, to, length),
                0 => fill_vectors(splat(simd, (*source).to_f32()), to, length),
                _ => (0..length).for_each(|index| *to.add(index) = (*source.add(index * step)).to_f32()),
            }
        }
    }

    /// Writes a register to memory, and nothing beside it.
    #[inline(always)]
    pub unsafe fn store<S: Simd, E: Element>(
        &self,
        simd: S,
        base: *mut E,
        rows: Rows,
        columns: &Range<usize>,
        from: *const f32,
    ) {
        let ((pieces, length), step) = (self.pieces(rows, columns), self.step());
        for (piece, first) in pieces.enumerate() {
            let (target, from) = (base.add(first), from.add(piece * length));
            for index in starts(length) {
                let (values, count) = (load(simd, from.add(index)), (length - index).min(LANES));
                if step == 1 {
                    store_first(values, target.add(index), count);
                } else {
                    let mut converted = [E::default(); LANES];
                    E::store(values, converted.as_mut_ptr());
                    (0..count).for_each(|lane| *target.add((index + lane) * step) = converted[lane]);
                }
            }
        }
    }

    /// The elements of a line of rows: the first, and the step from one row to the next. `None` if they
    /// are scattered.
    #[inline(always)]
    pub fn line(&self, row: usize, column: usize) -> Option<(usize, usize)> {
        self.row_stride.filter(|_| self.step() == 1).map(|stride| (row * stride + column, stride))
    }
}
