//! The matrix product behind every convolution and linear layer.
//!
//! Both sides are encoded as 32-bit words: one `f32`, or two 16-bit numbers that follow each other
//! along the summed axis, the depth. The right side lies in panels of 16 columns, and the left
//! side in rows or in a panel too.

mod blocks;
mod encode;
mod multiply;
#[cfg(test)]
mod tests;
mod weights;

pub use blocks::{Blocked, CHUNK_PANELS, run_blocks};
pub use encode::{
    MOST_ROWS, encode_columns, encode_panels, encode_rows, interleave_rows, rescue, round_to_steps, steps,
};
pub use multiply::{Left, Product, RowBlock, TILE_ROWS};
use tapetum_graph::Precision;
pub use weights::{Encoded, KeptWeights, Matrix, Weights, transpose_words};

use crate::InstructionSet;
use crate::executable::Target;
use crate::simd::LANES;

/// How the numbers of a product are held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F32,
    /// Integers, with one scale for each row or column that brings its Euclidean norm just under
    /// 32,767. By Cauchy–Schwarz no 32-bit sum can then overflow.
    I16,
    Bf16,
}

impl Format {
    /// For a product in the Winograd domain, where the rounding of `bf16` would be amplified.
    pub fn for_transformed(target: Target) -> Self {
        // Without `vpmaddwd` or its like, integers are no faster than floats.
        let fast = target.precision == Precision::Mixed && target.instruction_set > InstructionSet::Portable;
        if fast { Self::I16 } else { Self::F32 }
    }

    /// For a plain product, in which each encoded number is used `uses` times.
    pub fn for_plain(target: Target, depth: usize, uses: usize) -> Self {
        match Self::for_transformed(target) {
            Self::I16 if target.instruction_set == InstructionSet::Avx512Bf16 => Self::Bf16,
            // A short sum does not repay its scales, and a very long one leaves each term few bits.
            Self::I16 if (24..=8192).contains(&depth) && uses >= 32 => Self::I16,
            _ => Self::F32,
        }
    }

    /// The words that hold `depth` numbers.
    #[inline(always)]
    pub fn words(self, depth: usize) -> usize {
        if self == Self::F32 { depth } else { depth.div_ceil(2) }
    }

    /// The words of a panel: its columns' scales, then a vector for each word of depth.
    pub fn panel_size(self, depth: usize) -> usize {
        (1 + self.words(depth)) * LANES
    }

    /// The words of a row: whole cache lines, and in a long row an odd number, so that rows fall into
    /// different cache sets.
    pub fn row_size(self, depth: usize) -> usize {
        let lines = self.words(depth).div_ceil(LANES);
        (lines | usize::from(lines >= 8)) * LANES
    }

    /// For profiles.
    pub fn describe(self, algorithm: &str) -> String {
        format!(", {algorithm} {}", format!("{self:?}").to_lowercase())
    }
}
