//! The matrix product behind every convolution and linear layer.
//!
//! Both sides are encoded as 32-bit words: one `f32`, or two 16-bit numbers that follow each other
//! along the summed axis, the depth. The right side lies in panels of 16 columns, and the left
//! side in rows or in a panel too.

mod blocks;
mod dot;
mod encode;
mod layout;
mod multiply;
#[cfg(test)]
mod tests;
mod weights;

pub use blocks::{Blocked, CHUNK_PANELS, run_blocks};
pub use encode::{
    MOST_ROWS, encode_columns, encode_panels, encode_rows, halves_to_integers, interleave_rows,
    offset_columns, rescue, round_to_steps, steps,
};
pub use layout::{HEAD, Left, RowBlock};
pub use multiply::{Product, TILE_ROWS};
use tapetum_graph::Precision;
pub use weights::{Encoded, KeptWeights, Matrix, Weights, transpose_words};

use crate::InstructionSet;
use crate::executable::Target;
use crate::simd::LANES;

/// How the numbers of a product are held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F32,
    /// Integers, with one scale for each row or column.
    I16,
    /// The same, for a processor that has their dot product in one instruction but lacks AVX-512.
    Vnni,
    /// The same integers, with an offset for each row or column, for [`Paired`](dot::Paired) sums.
    Paired,
    Bf16,
}

impl Format {
    /// For a product in the Winograd domain, where the rounding of `bf16` would be amplified.
    pub fn for_transformed(target: Target) -> Self {
        match (target.precision, target.instruction_set) {
            // Without `vpmaddwd` or its like, integers are no faster than floats.
            (Precision::F32, _) | (_, InstructionSet::Portable) => Self::F32,
            (_, InstructionSet::Avx512Amd) => Self::Paired,
            (_, InstructionSet::Avx2Vnni) => Self::Vnni,
            _ => Self::I16,
        }
    }

    /// For a plain product, in which each encoded number is used `uses` times.
    pub fn for_plain(target: Target, depth: usize, uses: usize) -> Self {
        // A short sum does not repay its scales, and a very long one leaves each term few bits.
        let repays = |least_depth, least_uses| (least_depth..=8192).contains(&depth) && uses >= least_uses;
        match Self::for_transformed(target) {
            Self::F32 => Self::F32,
            Self::Paired if repays(96, 128) => Self::Paired,
            _ if target.instruction_set >= InstructionSet::Avx512Bf16 => Self::Bf16,
            integers if repays(24, 32) => integers,
            _ => Self::F32,
        }
    }

    #[inline(always)]
    pub fn is_integer(self) -> bool {
        matches!(self, Self::I16 | Self::Vnni | Self::Paired)
    }

    /// The words that hold `depth` numbers.
    #[inline(always)]
    pub fn words(self, depth: usize) -> usize {
        if self == Self::F32 { depth } else { depth.div_ceil(2) }
    }

    /// The words of a panel: its columns' scales and offsets, then a vector for each word of depth.
    pub fn panel_size(self, depth: usize) -> usize {
        HEAD + self.words(depth) * LANES
    }

    /// The words of a row: whole cache lines, and in a long row an odd number, so that rows fall into
    /// different cache sets.
    pub fn row_size(self, depth: usize) -> usize {
        let lines = self.words(depth).div_ceil(LANES);
        (lines | usize::from(lines >= 8)) * LANES
    }

    /// For profiles.
    pub fn describe(self, algorithm: &str) -> String {
        let name =
            if self == Self::Paired { "paired i16".into() } else { format!("{self:?}").to_lowercase() };
        format!(", {algorithm} {name}")
    }
}
