//! Transforms some channels of a block of tiles into the panels of a weight gradient.
//!
//! An integer's scale depends on every tile of the block. Transforming the tiles twice, once to measure and
//! once to write, is quicker than keeping their floats, which would outgrow the first-level cache.

use std::cell::Cell;

use fearless_simd::{Level, u32x16};

use super::POSITIONS;
use super::tiles::{Block, Tile};
use super::transforms::Transform;
use crate::bands::Images;
use crate::convolution::rounds::Panels;
use crate::product::{Format, HEAD, offset_columns, rescue, round_to_steps, steps};
use crate::simd::*;

/// The most channels of a piece.
pub const PIECE: usize = 4 * LANES;

pub struct Piece<'a> {
    pub block: &'a Block,
    /// The first channel in the first pixel of `images`.
    pub start: *const u8,
    pub images: Images,
    pub padding: [usize; 2],
    pub vectors: usize,
    pub panels: Panels,
    pub first_panel: usize,
    /// The word of a panel that no product reads.
    pub spare: usize,
    /// Room for `[vector][position][LANES]`.
    pub scales: *mut f32,
}

impl Piece<'_> {
    pub unsafe fn encode<E: Element, T: Transform<SIDE, 6>, const SIDE: usize>(
        &self,
        level: Level,
        format: Format,
    ) {
        if format == Format::F32 {
            return vectorized!(level, simd => self.write::<_, E, T, SIDE, false>(simd));
        }
        let mut factors = [1.0; PIECE];
        if vectorized!(level, simd => self.measure::<_, E, T, SIDE, false>(simd, &mut factors)) {
            vectorized!(level, simd => self.measure::<_, E, T, SIDE, true>(simd, &mut factors));
        }
        vectorized!(level, simd => self.write::<_, E, T, SIDE, true>(simd));
        if format == Format::Paired {
            self.offset(level);
        }
    }

    unsafe fn offset(&self, level: Level) {
        vectorized!(level, simd => for position in 0..POSITIONS {
            for panel in self.first_panel..self.first_panel + self.vectors {
                offset_columns(simd, self.panels.at(position, panel), self.block.count(position).div_ceil(2));
            }
        });
    }

    #[inline(always)]
    fn patch<E, const SIDE: usize>(&self, tile: &Tile, zeros: &[E; PIECE]) -> [[*const E; SIDE]; SIDE] {
        tile.patch(self.start.cast(), &self.images, self.padding, zeros.as_ptr())
    }

    /// Writes each position's step to its panel, and the inverse to `scales`. Returns whether some channel's
    /// squares left the range of floats; `factors` then has what brings them back, to be `RESCUED`.
    #[inline(always)]
    unsafe fn measure<S: Simd, E: Element, T: Transform<SIDE, 6>, const SIDE: usize, const RESCUED: bool>(
        &self,
        simd: S,
        factors: &mut [f32; PIECE],
    ) -> bool {
        let (zeros, mut bits) = ([E::default(); PIECE], [u32x16::splat(simd, 0); PIECE / LANES]);
        fill_vectors(splat(simd, 0.0), self.scales, self.vectors * POSITIONS * LANES);
        for tile in &self.block.tiles {
            let patch = self.patch::<E, SIDE>(tile, &zeros);
            for (vector, bits) in bits[..self.vectors].iter_mut().enumerate() {
                let (squares, seen) = (self.scales.add(vector * POSITIONS * LANES), Cell::new(*bits));
                let factor = load(simd, factors.as_ptr().add(vector * LANES));
                T::square(
                    simd,
                    #[inline(always)]
                    |row, column| {
                        let values = load(simd, patch[row][column].add(vector * LANES));
                        seen.set(seen.get() | values.to_bits());
                        if RESCUED { values * factor } else { values }
                    },
                    // A position that the tile lacks counts too, which only makes its step a little coarser.
                    #[inline(always)]
                    |row, column, values| {
                        let sum = squares.add((row * 6 + column) * LANES);
                        store(values.mul_add(values, load(simd, sum)), sum);
                    },
                );
                *bits = seen.get();
            }
        }
        let mut is_lost = false;
        for (vector, &bits) in bits[..self.vectors].iter().enumerate() {
            let (squares, factor) =
                (self.scales.add(vector * POSITIONS * LANES), factors.as_mut_ptr().add(vector * LANES));
            let mut total = splat(simd, 0.0);
            for position in 0..POSITIONS {
                total += load(simd, squares.add(position * LANES));
            }
            for position in 0..POSITIONS {
                // The floor covers squares that underflowed at one position alone.
                let sum = total.mul_add(1e-10, load(simd, squares.add(position * LANES)));
                let (step, inverse) = steps(sum, load(simd, factor));
                store(step, self.panels.at(position, self.first_panel + vector));
                store(inverse, squares.add(position * LANES));
            }
            // Channels of zeros are common, and need no rescue.
            let wanted = (bits << 1).simd_eq(0).select(splat(simd, 1.0), rescue(total));
            is_lost |= wanted.simd_ne(1.0).any_true();
            store(wanted, factor);
        }
        is_lost
    }

    #[inline(always)]
    unsafe fn write<S: Simd, E: Element, T: Transform<SIDE, 6>, const SIDE: usize, const INTEGERS: bool>(
        &self,
        simd: S,
    ) {
        let (zeros, Panels { size, position_size, .. }) = ([E::default(); PIECE], self.panels);
        let first = self.panels.at(0, self.first_panel).add(HEAD);
        for tile in &self.block.tiles {
            let patch = self.patch::<E, SIDE>(tile, &zeros);
            let word = |position| {
                tile.rank(position).map_or(self.spare, |rank| if INTEGERS { rank / 2 } else { rank })
            };
            let words = [[word(0), word(5)], [word(30), word(35)]];
            for vector in 0..self.vectors {
                let (inverses, panel) =
                    (self.scales.add(vector * POSITIONS * LANES), first.add(vector * size));
                T::square(
                    simd,
                    #[inline(always)]
                    |row, column| load(simd, patch[row][column].add(vector * LANES)),
                    #[inline(always)]
                    |row, column, mut values| {
                        let position = row * 6 + column;
                        let target = panel.add(position * position_size + words[row / 5][column / 5] * LANES);
                        prefetch(target.wrapping_add(2 * LANES));
                        if INTEGERS {
                            // Each tile of a pair is shifted in from above.
                            let steps = round_to_steps(values, load(simd, inverses.add(position * LANES)));
                            values = Vector::from_bits(load(simd, target).to_bits() >> 16 | steps << 16);
                        }
                        store(values, target);
                    },
                );
            }
        }
        for position in (0..POSITIONS).filter(|&position| INTEGERS && self.block.count(position) % 2 == 1) {
            for vector in 0..self.vectors {
                let last = first
                    .add(position * position_size + vector * size + self.block.count(position) / 2 * LANES);
                store(Vector::from_bits(load(simd, last).to_bits() >> 16), last);
            }
        }
    }
}
