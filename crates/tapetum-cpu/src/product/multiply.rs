//! The register-tile kernel, written once for every format and instruction set.

use std::ops::Range;

use fearless_simd::{Level, i16x32, i32x16};

use super::Format;
use crate::ahead::Ahead;
use crate::simd::*;

/// Six rows of one panel fill AVX2's registers (12 sums, 2 columns, a row and a product), and six
/// rows of four panels fill AVX-512's.
pub const TILE_ROWS: usize = 6;

/// The cache lines that are requested at once. More would hold up the product's own loads.
const BURST: usize = 4;

/// How a tile fetches memory while it multiplies.
#[derive(Clone, Copy)]
struct Fetch {
    /// The weights that come next, and how far each word moves in them.
    weights: *const f32,
    pace: usize,
    /// The words between two requests to the queue, and the lines of each.
    stretch: usize,
    lines: usize,
}

/// Rows of words, and a scale for each if they are integers.
#[derive(Clone, Copy)]
pub struct RowBlock {
    pub words: *mut f32,
    pub scales: *mut f32,
    pub row_size: usize,
}

impl RowBlock {
    /// The floats that a block takes, in whole cache lines.
    pub fn size(rows: usize, row_size: usize) -> usize {
        rows * row_size + rows.next_multiple_of(LANES)
    }

    pub fn new(start: *mut f32, rows: usize, row_size: usize) -> Self {
        Self { words: start, scales: start.wrapping_add(rows * row_size), row_size }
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
            row_stride: self.row_size,
            word_stride: 1,
            rows: rows.len(),
        }
    }
}

/// The left side of a product.
#[derive(Clone, Copy)]
pub struct Left {
    words: *const f32,
    scales: *const f32,
    row_stride: usize,
    word_stride: usize,
    rows: usize,
}

impl Left {
    /// The first `rows` columns of a panel.
    pub fn panel(start: *const f32, rows: usize) -> Self {
        Self { words: start.wrapping_add(LANES), scales: start, row_stride: 1, word_stride: LANES, rows }
    }
}

/// One block of a matrix product.
#[derive(Clone, Copy)]
pub struct Product {
    pub format: Format,
    pub depth: usize,
    pub left: Left,
    /// The first of the right side's panels, which lie `panel_size` apart.
    pub right: *const f32,
    pub panel_size: usize,
    pub panels: usize,
    /// The panels of the next product, which are fetched during this one.
    pub next_right: *const f32,
    /// Takes a whole vector for each row and panel.
    pub sums: *mut f32,
    pub sums_stride: usize,
    /// Whether to add to the sums, and not overwrite them.
    pub accumulate: bool,
    /// Whether a lone panel may sum its odd and even words apart, which is quicker. That changes the rounding,
    /// so it is for products whose panels are the same with any threads.
    pub may_split: bool,
}

impl Product {
    pub unsafe fn run(&self, level: Level, ahead: &mut Ahead) {
        vectorized!(level, simd => self.run_on(simd, is_avx512(simd), ahead));
    }

    /// With `wide`, tiles take up to four panels.
    #[inline(always)]
    pub(super) unsafe fn run_on<S: Simd>(&self, simd: S, wide: bool, ahead: &mut Ahead) {
        match self.format {
            Format::F32 => self.panels::<S, Floats>(simd, wide, ahead),
            Format::I16 => self.panels::<S, Integers>(simd, wide, ahead),
            Format::Bf16 => self.panels::<S, Halves>(simd, wide, ahead),
        }
    }

    #[inline(always)]
    unsafe fn panels<S: Simd, D: Dot>(&self, simd: S, wide: bool, ahead: &mut Ahead) {
        let mut panel = 0;
        while panel < self.panels {
            panel += match self.panels - panel {
                4.. if wide => self.strips::<S, D, 4>(simd, panel, ahead),
                2.. if wide => self.strips::<S, D, 2>(simd, panel, ahead),
                _ => self.strips::<S, D, 1>(simd, panel, ahead),
            };
        }
    }

    /// Multiplies every row by `PANELS` panels, and returns that number.
    #[inline(always)]
    unsafe fn strips<S: Simd, D: Dot, const PANELS: usize>(
        &self,
        simd: S,
        panel: usize,
        ahead: &mut Ahead,
    ) -> usize {
        let (rows, words) = (self.left.rows, self.format.words(self.depth));
        let last = panel + PANELS == self.panels;
        let next = if last { self.next_right } else { self.right.add((panel + PANELS) * self.panel_size) };
        // Each strip of rows fetches its share of the next panels.
        let pace = (PANELS * LANES).div_ceil(rows.div_ceil(TILE_ROWS).max(1)).min(PANELS.div_ceil(2) * LANES);
        let lines = ahead.pace() * PANELS;
        let stretches = lines.div_ceil(BURST).min(words.div_ceil(8)).max(1);
        let mut fetch = Fetch {
            weights: next,
            pace,
            stretch: words.div_ceil(stretches).next_multiple_of(2),
            lines: lines.div_ceil(stretches),
        };
        let mut row = 0;
        while row < rows {
            // Short tiles have too few sums to hide their latency, so the last two share their rows.
            row += match rows - row {
                5 | 6 | 9.. => self.tile::<S, D, 6, PANELS>(simd, row, panel, fetch, ahead),
                3.. => self.tile::<S, D, 4, PANELS>(simd, row, panel, fetch, ahead),
                _ => self.tile::<S, D, 2, PANELS>(simd, row, panel, fetch, ahead),
            };
            fetch.weights = fetch.weights.wrapping_add(words * pace);
        }
        PANELS
    }

    /// The last of the `ROWS` may be missing; it is then computed from the one before, and dropped.
    /// Returns the number of rows.
    #[inline(always)]
    unsafe fn tile<S: Simd, D: Dot, const ROWS: usize, const PANELS: usize>(
        &self,
        simd: S,
        first_row: usize,
        first_panel: usize,
        Fetch { mut weights, pace, stretch, lines }: Fetch,
        ahead: &mut Ahead,
    ) -> usize {
        let Self { left, panel_size, sums_stride, accumulate, .. } = *self;
        let rows = (left.rows - first_row).min(ROWS);
        let start = left.words.add(first_row * left.row_stride);
        let mut starts = [start.add((rows - 1) * left.row_stride); ROWS];
        for row in 0..ROWS - 1 {
            starts[row] = start.add(row * left.row_stride);
        }
        let right = self.right.add(first_panel * panel_size);
        let mut sums = [[splat(simd, 0.0); PANELS]; ROWS];
        // Hiding how the rows relate makes the compiler keep a register for each.
        let (starts, words) = (std::hint::black_box(starts), self.format.words(self.depth));
        // One panel has too few sums to hide their latency, so odd words get sums of their own.
        let mut odd_sums = sums;
        macro_rules! add {
            ($sums:ident, $word:expr) => {
                let mut columns = [splat(simd, 0.0); PANELS];
                for panel in 0..PANELS {
                    columns[panel] = load(simd, right.add(panel * panel_size + (1 + $word) * LANES));
                }
                for row in 0..ROWS {
                    let broadcast = splat(simd, *starts[row].add($word * left.word_stride));
                    for panel in 0..PANELS {
                        $sums[row][panel] = D::dot($sums[row][panel], broadcast, columns[panel]);
                    }
                }
            };
        }
        let (mut word, splits) = (0, PANELS == 1 && is_avx512(simd) && self.may_split);
        while word < words {
            ahead.advance(lines);
            let end = words.min(word + stretch);
            while splits && word + 1 < end {
                prefetch(weights);
                weights = weights.wrapping_add(pace);
                add!(sums, word);
                add!(odd_sums, word + 1);
                word += 2;
            }
            while word < end {
                prefetch(weights);
                if PANELS == 4 {
                    prefetch(weights.wrapping_add(LANES));
                }
                weights = weights.wrapping_add(pace);
                add!(sums, word);
                word += 1;
            }
        }
        unrolled!(row in [0 1 2 3 4 5] under ROWS => if splits {
            sums[row][0] = D::join(sums[row][0], odd_sums[row][0])
        });
        let (target, scales) = (
            self.sums.add(first_row * sums_stride + first_panel * LANES),
            left.scales.wrapping_add(first_row),
        );
        let mut column_scales = [splat(simd, 0.0); PANELS];
        for panel in 0..PANELS {
            column_scales[panel] = D::scale(simd, right.add(panel * panel_size), false);
        }
        macro_rules! finish {
            (|$target:ident| $earlier:expr) => {
                unrolled!(row in [0 1 2 3 4 5] under ROWS => if row < ROWS - 1 || rows == ROWS {
                    let row_scale = D::scale(simd, scales.wrapping_add(row), true);
                    unrolled!(panel in [0 1 2 3] under PANELS => {
                        let $target = target.add(row * sums_stride + panel * LANES);
                        store(D::finish(sums[row][panel], row_scale, column_scales[panel], $earlier), $target)
                    })
                })
            };
        }
        if accumulate {
            finish!(|target| Some(load(simd, target)))
        } else {
            finish!(|target| None)
        }
        ROWS
    }
}

/// A format's step of a sum. Words and sums travel as the bits of floats.
trait Dot {
    unsafe fn dot<S: Simd>(sums: Vector<S>, left: Vector<S>, right: Vector<S>) -> Vector<S>;

    #[inline(always)]
    fn join<S: Simd>(first: Vector<S>, second: Vector<S>) -> Vector<S> {
        first + second
    }

    /// A row's scale in every lane, or the scales of a panel's columns.
    #[inline(always)]
    unsafe fn scale<S: Simd>(simd: S, _at: *const f32, _is_row: bool) -> Vector<S> {
        splat(simd, 1.0)
    }

    #[inline(always)]
    fn finish<S: Simd>(
        sums: Vector<S>,
        _row: Vector<S>,
        _columns: Vector<S>,
        earlier: Option<Vector<S>>,
    ) -> Vector<S> {
        if let Some(earlier) = earlier { sums + earlier } else { sums }
    }
}

struct Floats;

impl Dot for Floats {
    #[inline(always)]
    unsafe fn dot<S: Simd>(sums: Vector<S>, left: Vector<S>, right: Vector<S>) -> Vector<S> {
        left.mul_add(right, sums)
    }
}

struct Integers;

impl Dot for Integers {
    #[inline(always)]
    unsafe fn dot<S: Simd>(sums: Vector<S>, left: Vector<S>, right: Vector<S>) -> Vector<S> {
        on_avx512!("vpdpwssd", sums, left, right);
        let products = left.bitcast::<i16x32<S>>().pairwise_dot_product(right.bitcast::<i16x32<S>>());
        (sums.bitcast::<i32x16<S>>() + products).bitcast()
    }

    #[inline(always)]
    fn join<S: Simd>(first: Vector<S>, second: Vector<S>) -> Vector<S> {
        Vector::from_bits(first.to_bits() + second.to_bits())
    }

    #[inline(always)]
    unsafe fn scale<S: Simd>(simd: S, at: *const f32, is_row: bool) -> Vector<S> {
        if is_row { splat(simd, *at) } else { load(simd, at) }
    }

    #[inline(always)]
    fn finish<S: Simd>(
        sums: Vector<S>,
        row: Vector<S>,
        columns: Vector<S>,
        earlier: Option<Vector<S>>,
    ) -> Vector<S> {
        let sums = sums.bitcast::<i32x16<S>>().to_float::<Vector<S>>() * columns;
        if let Some(earlier) = earlier { sums.mul_add(row, earlier) } else { sums * row }
    }
}

/// Under AVX-512 this format is chosen only if the processor has its instruction.
struct Halves;

impl Dot for Halves {
    #[inline(always)]
    unsafe fn dot<S: Simd>(sums: Vector<S>, left: Vector<S>, right: Vector<S>) -> Vector<S> {
        on_avx512!("vdpbf16ps", sums, left, right);
        let (left, right) = (left.to_bits(), right.to_bits());
        let sums =
            Vector::from_bits(left & 0xffff_0000).mul_add(Vector::from_bits(right & 0xffff_0000), sums);
        Vector::from_bits(left << 16).mul_add(Vector::from_bits(right << 16), sums)
    }
}
