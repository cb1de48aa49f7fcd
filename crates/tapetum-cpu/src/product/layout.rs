//! Where the words of a product lie.

use std::ops::Range;

use crate::simd::LANES;

/// The floats of a panel before its words: a vector of scales, and one of offsets.
pub const HEAD: usize = 2 * LANES;

/// Rows of words and, if they are integers, a scale and an offset for each.
#[derive(Clone, Copy)]
pub struct RowBlock {
    words: *mut f32,
    pub scales: *mut f32,
    pub offsets: *mut f32,
    pub row_size: usize,
}

impl RowBlock {
    /// The floats that a block takes, in whole cache lines.
    pub fn size(rows: usize, row_size: usize) -> usize {
        rows * row_size + 2 * rows.next_multiple_of(LANES)
    }

    pub fn new(start: *mut f32, rows: usize, row_size: usize) -> Self {
        let scales = start.wrapping_add(rows * row_size);
        Self { words: start, scales, offsets: scales.wrapping_add(rows), row_size }
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> *mut f32 {
        self.words.wrapping_add(row * self.row_size)
    }

    #[inline(always)]
    pub fn left(&self, rows: Range<usize>) -> Left {
        Left {
            words: self.row(rows.start),
            scales: self.scales.wrapping_add(rows.start),
            offsets: self.offsets.wrapping_add(rows.start),
            row_stride: self.row_size,
            word_stride: 1,
            gap: 0,
            rows: rows.len(),
        }
    }
}

/// The left side of a product.
#[derive(Clone, Copy)]
pub struct Left {
    words: *const f32,
    scales: *const f32,
    offsets: *const f32,
    row_stride: usize,
    pub(super) word_stride: usize,
    /// What is skipped after every sixteen rows.
    gap: usize,
    pub(super) rows: usize,
}

impl Left {
    /// The first `rows` columns of some panels.
    pub fn panels(start: *const f32, panel_size: usize, rows: usize) -> Self {
        Self {
            words: start.wrapping_add(HEAD),
            scales: start,
            offsets: start.wrapping_add(LANES),
            row_stride: 1,
            word_stride: LANES,
            gap: panel_size - LANES,
            rows,
        }
    }

    #[inline(always)]
    pub(super) fn words(&self, row: usize) -> *const f32 {
        self.words.wrapping_add(row * self.row_stride + row / LANES * self.gap)
    }

    #[inline(always)]
    pub(super) fn scale(&self, row: usize) -> *const f32 {
        self.scales.wrapping_add(row + row / LANES * self.gap)
    }

    #[inline(always)]
    pub(super) fn offset(&self, row: usize) -> *const f32 {
        self.offsets.wrapping_add(row + row / LANES * self.gap)
    }
}
