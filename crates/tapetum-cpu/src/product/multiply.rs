//! The register-tile kernel, written once for every format and instruction set.

use fearless_simd::{Level, i16x32, i32x16};

use super::{Format, ROW_TAIL};
use crate::ahead::Ahead;
use crate::simd::*;

/// Six rows of one panel fill AVX2's registers (12 sums, 2 columns, a row and a product), and six
/// rows of four panels fill AVX-512's.
pub const TILE_ROWS: usize = 6;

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
    /// Rows as [`encode_rows`](super::encode_rows) writes them, `row_size` apart.
    pub fn rows(start: *const f32, row_size: usize, rows: usize) -> Self {
        Self {
            words: start,
            scales: start.wrapping_add(row_size - ROW_TAIL),
            row_stride: row_size,
            word_stride: 1,
            rows,
        }
    }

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
        let pace = (PANELS * LANES).div_ceil(rows.div_ceil(TILE_ROWS).max(1)).min(LANES);
        for (strip, row) in (0..rows).step_by(TILE_ROWS).enumerate() {
            ahead.advance(PANELS);
            let fetch = (next.wrapping_add(strip * words * pace), pace);
            match rows - row {
                5.. => self.tile::<S, D, 6, PANELS>(simd, row, panel, fetch),
                3.. => self.tile::<S, D, 4, PANELS>(simd, row, panel, fetch),
                _ => self.tile::<S, D, 2, PANELS>(simd, row, panel, fetch),
            }
        }
        PANELS
    }

    /// The last of the `ROWS` may be missing; it is then computed from the one before, and dropped.
    #[inline(always)]
    unsafe fn tile<S: Simd, D: Dot, const ROWS: usize, const PANELS: usize>(
        &self,
        simd: S,
        first_row: usize,
        first_panel: usize,
        (mut fetch, pace): (*const f32, usize),
    ) {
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
        for word in 0..words {
            prefetch(fetch);
            fetch = fetch.wrapping_add(pace);
            let mut columns = [splat(simd, 0.0); PANELS];
            for panel in 0..PANELS {
                columns[panel] = load(simd, right.add(panel * panel_size + (1 + word) * LANES));
            }
            for row in 0..ROWS {
                let broadcast = splat(simd, *starts[row].add(word * left.word_stride));
                for panel in 0..PANELS {
                    sums[row][panel] = D::dot(sums[row][panel], broadcast, columns[panel]);
                }
            }
        }
        let target = self.sums.add(first_row * sums_stride + first_panel * LANES);
        for row in 0..ROWS {
            if row == ROWS - 1 && rows < ROWS {
                break;
            }
            let row_scale = left.scales.wrapping_add((first_row + row) * left.row_stride);
            for panel in 0..PANELS {
                let target = target.add(row * sums_stride + panel * LANES);
                let sum = D::finish(sums[row][panel], row_scale, right.add(panel * panel_size));
                store(if accumulate { sum + load(simd, target) } else { sum }, target);
            }
        }
    }
}

#[inline(always)]
fn is_avx512<S: Simd>(simd: S) -> bool {
    #[cfg(target_arch = "x86_64")]
    return matches!(simd.level(), Level::Avx512(_));
    #[cfg(not(target_arch = "x86_64"))]
    return (false, simd).0;
}

/// A format's step of a sum. Words and sums travel as the bits of floats.
trait Dot {
    unsafe fn dot<S: Simd>(sums: Vector<S>, left: Vector<S>, right: Vector<S>) -> Vector<S>;

    #[inline(always)]
    unsafe fn finish<S: Simd>(
        sums: Vector<S>,
        _row_scale: *const f32,
        _column_scales: *const f32,
    ) -> Vector<S> {
        sums
    }
}

/// Returns the result of one AVX-512 instruction if `S` has them. It is written in assembly since
/// the compiler would split the integer one in two, and lacks the feature for the other.
macro_rules! on_avx512 {
    ($instruction:literal, $sums:ident, $left:ident, $right:ident) => {
        #[cfg(target_arch = "x86_64")]
        if is_avx512($sums.token()) {
            use std::arch::x86_64::__m512;
            use std::mem::transmute;

            #[target_feature(enable = "avx512f")]
            #[inline]
            unsafe fn step(mut sums: __m512, left: __m512, right: __m512) -> __m512 {
                std::arch::asm!(
                    concat!($instruction, " {}, {}, {}"),
                    inout(zmm_reg) sums, in(zmm_reg) left, in(zmm_reg) right,
                    options(pure, nomem, nostack, preserves_flags),
                );
                sums
            }
            let [sums, left, right] = transmute::<[[f32; LANES]; 3], [__m512; 3]>([*$sums, *$left, *$right]);
            return Vector::load_array($sums.token(), transmute::<__m512, [f32; LANES]>(step(sums, left, right)));
        }
    };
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
    unsafe fn finish<S: Simd>(
        sums: Vector<S>,
        row_scale: *const f32,
        column_scales: *const f32,
    ) -> Vector<S> {
        sums.bitcast::<i32x16<S>>().to_float::<Vector<S>>() * load(sums.token(), column_scales) * *row_scale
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
