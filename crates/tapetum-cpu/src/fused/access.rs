//! Moves blocks between memory and registers.

use std::ops::Range;

use tapetum_graph::Shape;
use tapetum_graph::shape::offset;

use crate::context::Operand;
use crate::simd::{
    Element, LANES, Simd, copy_vectors, fill_vectors, load, prefetch, splat, store, store_first,
};

/// The rows of a block.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    Run { start: usize, count: usize },
    List(&'a [usize]),
}

impl Rows<'_> {
    #[inline(always)]
    pub fn count(self) -> usize {
        match self {
            Self::Run { count, .. } => count,
            Self::List(rows) => rows.len(),
        }
    }

    #[inline(always)]
    pub fn get(self, index: usize) -> usize {
        match self {
            Self::Run { start, .. } => start + index,
            Self::List(rows) => rows[index],
        }
    }

    #[inline(always)]
    pub fn part(self, range: Range<usize>) -> Self {
        match self {
            Self::Run { start, .. } => Self::Run { start: start + range.start, count: range.len() },
            Self::List(rows) => Self::List(&rows[range]),
        }
    }
}

/// How a view is addressed by row and column.
#[derive(Debug)]
pub struct Access {
    pub operand: Operand,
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
        column_stride: Option<usize>,
    ) -> Self {
        let (sizes, strides): (Shape, Shape) = rows.unzip();
        let even = (1..sizes.len()).all(|next| strides[next - 1] == sizes[next] * strides[next]);
        let row_stride = even.then(|| strides.last().copied().unwrap_or(0));
        Self { operand, sizes, strides, row_stride, column_stride }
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

    #[inline(always)]
    fn start(&self, row: usize, column: usize) -> usize {
        let row_start = match self.row_stride {
            Some(stride) => row * stride,
            None => offset(row, &self.sizes, &self.strides),
        };
        row_start + column * self.step()
    }

    /// The number and length of the block's pieces: its rows, or one if they follow each other.
    #[inline(always)]
    fn pieces(&self, rows: Rows, width: usize) -> (usize, usize) {
        match rows {
            Rows::Run { count, .. } if self.step() == 1 && self.row_stride == Some(width) => {
                (1, count * width)
            }
            _ => (rows.count(), width),
        }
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
        let ((pieces, length), step) = (self.pieces(rows, columns.len()), self.step());
        for piece in 0..pieces {
            let (source, to) = (base.add(self.start(rows.get(piece), columns.start)), to.add(piece * length));
            match step {
                1 => copy_vectors(simd, source, to, length),
                0 => fill_vectors(splat(simd, (*source).to_f32()), to, length),
                _ => (0..length).for_each(|index| *to.add(index) = (*source.add(index * step)).to_f32()),
            }
        }
    }

    /// Writes a register to memory, exactly, and its rounded values to `rounded` if that is given.
    #[inline(always)]
    pub unsafe fn store<S: Simd, E: Element>(
        &self,
        simd: S,
        base: *mut E,
        rows: Rows,
        columns: &Range<usize>,
        from: *const f32,
        rounded: Option<*mut f32>,
    ) {
        let ((pieces, length), step) = (self.pieces(rows, columns.len()), self.step());
        let whole = if step == 1 { length / LANES } else { 0 };
        for piece in 0..pieces {
            let (target, first) = (base.add(self.start(rows.get(piece), columns.start)), piece * length);
            for index in (0..whole).map(|vector| vector * LANES) {
                let values = E::store(load(simd, from.add(first + index)), target.add(index));
                if let Some(rounded) = rounded {
                    store(values, rounded.add(first + index));
                }
            }
            for index in (whole..length.div_ceil(LANES)).map(|vector| vector * LANES) {
                let (values, count) = (load(simd, from.add(first + index)), (length - index).min(LANES));
                let values = if step == 1 {
                    store_first(values, target.add(index), count)
                } else {
                    let mut converted = [E::default(); LANES];
                    let values = E::store(values, converted.as_mut_ptr());
                    (0..count).for_each(|lane| *target.add((index + lane) * step) = converted[lane]);
                    values
                };
                if let Some(rounded) = rounded {
                    store_first(values, rounded.add(first + index), count);
                }
            }
        }
    }

    /// Asks for the memory of a block that comes later.
    #[inline(always)]
    pub fn prefetch(&self, base: *const u8, rows: Rows, columns: &Range<usize>) {
        if let (1, Some(_)) = (self.step(), self.row_stride) {
            let ((pieces, length), size) = (self.pieces(rows, columns.len()), self.operand.storage.bytes());
            for piece in 0..pieces {
                let start = base.wrapping_add(self.start(rows.get(piece), columns.start) * size);
                (0..(length * size).div_ceil(64)).for_each(|line| prefetch(start.wrapping_add(line * 64)));
            }
        }
    }
}
