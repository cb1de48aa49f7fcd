//! The register-tile kernel, written once for every format and instruction set.

use fearless_simd::Level;

use super::dot::{Dot, Floats, Halves, Integers, Paired};
use super::{Format, HEAD, Left};
use crate::ahead::Ahead;
use crate::simd::*;

/// Six rows of one panel fill AVX2's registers (12 sums, 2 columns, a row and a product), and six
/// rows of four panels fill AVX-512's.
pub const TILE_ROWS: usize = 6;

/// Pairs hold two words of each side, which leaves room for a row less.
const PAIRED_ROWS: usize = 5;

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

impl Format {
    /// The rows of its widest tile.
    pub fn tile_rows(self) -> usize {
        if self == Self::Paired { PAIRED_ROWS } else { TILE_ROWS }
    }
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
            Format::Paired if wide => self.panels::<S, Paired>(simd, wide, ahead),
            Format::Vnni if !wide => self.panels::<S, Integers<false, true>>(simd, wide, ahead),
            Format::I16 | Format::Vnni | Format::Paired => self.panels::<S, Integers>(simd, wide, ahead),
            Format::Bf16 => self.panels::<S, Halves>(simd, wide, ahead),
        }
    }

    #[inline(always)]
    unsafe fn panels<S: Simd, D: Dot>(&self, simd: S, wide: bool, ahead: &mut Ahead) {
        let mut panel = 0;
        while panel < self.panels {
            panel += match self.panels - panel {
                4.. if wide => self.strips::<S, D, 4>(simd, panel, ahead),
                // Floats leave the third panel alone, where its split sums round less.
                3 if wide && self.format != Format::F32 => self.strips::<S, D, 3>(simd, panel, ahead),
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
        let is_short = D::PAIRS && PANELS == 4;
        let tiles = rows.div_ceil(if is_short { PAIRED_ROWS } else { TILE_ROWS }).max(1);
        let pace = (PANELS * LANES).div_ceil(tiles).min(PANELS.div_ceil(2) * LANES);
        let lines = ahead.pace() * PANELS;
        let stretches = lines.div_ceil(BURST).min(words.div_ceil(if D::PAIRS { 16 } else { 8 })).max(1);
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
                5 | 9 | 10 | 13.. if is_short => {
                    self.tile::<S, D, PAIRED_ROWS, PANELS>(simd, row, panel, fetch, ahead)
                }
                5 | 6 | 9.. if !is_short => {
                    self.tile::<S, D, TILE_ROWS, PANELS>(simd, row, panel, fetch, ahead)
                }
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
        let mut starts = [left.words(first_row + rows - 1); ROWS];
        for row in 0..ROWS - 1 {
            starts[row] = left.words(first_row + row);
        }
        let right = self.right.add(first_panel * panel_size);
        let mut sums = [[splat(simd, 0.0); PANELS]; ROWS];
        // Two sums in three take pairs, which keeps the adders as busy as the multipliers.
        let pairs = |row: usize, panel: usize| D::PAIRS && PANELS > 1 && (row * PANELS + panel) % 3 != 2;
        unrolled!(row in [0 1 2 3 4 5] under ROWS => unrolled!(panel in [0 1 2 3] under PANELS => if pairs(row, panel) {
            let own = splat(simd, *left.offset(first_row + row.min(rows - 1)));
            sums[row][panel] = D::join(own, load(simd, right.add(panel * panel_size + LANES)));
        }));
        // Hiding how the rows relate makes the compiler keep a register for each.
        let (starts, words) = (std::hint::black_box(starts), self.format.words(self.depth));
        // One panel has too few sums to hide their latency, so odd words get sums of their own.
        let mut odd_sums = sums;
        macro_rules! add {
            ($sums:ident, $word:expr) => {
                let mut columns = [splat(simd, 0.0); PANELS];
                for panel in 0..PANELS {
                    columns[panel] = load(simd, right.add(panel * panel_size + HEAD + ($word) * LANES));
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
            macro_rules! add_pairs {
                ($stride:expr) => {
                    for word in (word / 2..end / 2).map(|pair| 2 * pair) {
                        prefetch(weights);
                        prefetch(weights.wrapping_add(LANES));
                        if pace > LANES {
                            prefetch(weights.wrapping_add(2 * LANES));
                            prefetch(weights.wrapping_add(3 * LANES));
                        }
                        weights = weights.wrapping_add(2 * pace);
                        let mut columns = [[splat(simd, 0.0); 2]; PANELS];
                        unrolled!(panel in [0 1 2 3] under PANELS => {
                            let first = right.add(panel * panel_size + HEAD + word * LANES);
                            columns[panel] = [load(simd, first), load(simd, first.add(LANES))];
                        });
                        unrolled!(row in [0 1 2 3 4 5] under ROWS => {
                            let (first, sums) = (starts[row].add(word * $stride), &mut sums[row]);
                            let own = [splat(simd, *first), splat(simd, *first.add($stride))];
                            unrolled!(panel in [0 1 2 3] under PANELS => sums[panel] = if pairs(row, panel) {
                                Paired::dot_pairs(sums[panel], own, columns[panel])
                            } else {
                                D::dot(sums[panel], own[0], columns[panel][0])
                            });
                            unrolled!(panel in [0 1 2 3] under PANELS => if !pairs(row, panel) {
                                sums[panel] = D::dot(sums[panel], own[1], columns[panel][1])
                            });
                        });
                    }
                };
            }
            if pairs(0, 0) {
                // A stride that is not a constant would take a second register for each row.
                if left.word_stride == 1 {
                    add_pairs!(1)
                } else {
                    add_pairs!(LANES)
                }
                word = end / 2 * 2;
            }
            while word < end {
                prefetch(weights);
                if PANELS > 2 {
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
        let target = self.sums.add(first_row * sums_stride + first_panel * LANES);
        let mut column_scales = [splat(simd, 0.0); PANELS];
        for panel in 0..PANELS {
            column_scales[panel] = D::scale(simd, right.add(panel * panel_size), false);
        }
        macro_rules! finish {
            (|$target:ident| $earlier:expr) => {
                unrolled!(row in [0 1 2 3 4 5] under ROWS => if row < ROWS - 1 || rows == ROWS {
                    let row_scale = D::scale(simd, left.scale(first_row + row), true);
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
