//! The transforms, each a small matrix applied down the columns and then along the rows.
//!
//! With `B`, `G` and `A` as in Lavin and Gray (2016), a tile's results are
//! `Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A`, and the weights' gradient is `Gᵀ [(A dy Aᵀ) ⊙ (Bᵀ d B)] G`.

use std::f32::consts::{FRAC_1_SQRT_2 as NEAR, SQRT_2 as FAR};

use fearless_simd::Level;

use crate::memory::Scratch;
use crate::simd::*;

/// The denominators of Lagrange interpolation at ±1/√2 and at ±√2, inverted.
const NEAR_WEIGHT: f32 = -1.0 / 1.5;
const FAR_WEIGHT: f32 = 1.0 / 6.0;

/// A matrix that takes `FROM` vectors to `TO`.
pub trait Transform<const FROM: usize, const TO: usize> {
    fn line<S: Simd>(values: [Vector<S>; FROM]) -> [Vector<S>; TO];

    /// Applies the matrix on both sides of a square that `read(row, column)` gives.
    #[inline(always)]
    fn square<S: Simd>(
        simd: S,
        read: impl Fn(usize, usize) -> Vector<S>,
        mut write: impl FnMut(usize, usize, Vector<S>),
    ) {
        let mut half = [[std::mem::MaybeUninit::uninit(); FROM]; TO];
        for column in 0..FROM {
            let mut values = [splat(simd, 0.0); FROM];
            for row in 0..FROM {
                values[row] = read(row, column);
            }
            let values = Self::line(values);
            for row in 0..TO {
                half[row][column].write(values[row]);
            }
        }
        for row in 0..TO {
            // SAFETY: the loop above has written every element.
            let values = Self::line(unsafe { half[row].as_ptr().cast::<[Vector<S>; FROM]>().read() });
            for column in 0..TO {
                write(row, column, values[column]);
            }
        }
    }
}

/// `Bᵀ`.
pub struct Input;

impl Transform<6, 6> for Input {
    #[inline(always)]
    fn line<S: Simd>([d0, d1, d2, d3, d4, d5]: [Vector<S>; 6]) -> [Vector<S>; 6] {
        let (first, near_even, far_even) =
            (d2.mul_add(-2.5, d0 + d4), d2.mul_add(-2.0, d4), d2.mul_add(-0.5, d4));
        let (last, near_odd, far_odd) =
            (d3.mul_add(-2.5, d1 + d5), d1.mul_add(-2.0, d3), d1.mul_add(-0.5, d3));
        let near = [near_odd.mul_add(NEAR, near_even), (-near_odd).mul_add(NEAR, near_even)];
        [first, near[0], near[1], far_odd.mul_add(FAR, far_even), (-far_odd).mul_add(FAR, far_even), last]
    }
}

/// `Aᵀ`.
pub struct Output;

impl Transform<6, 4> for Output {
    #[inline(always)]
    fn line<S: Simd>([m0, m1, m2, m3, m4, m5]: [Vector<S>; 6]) -> [Vector<S>; 4] {
        let (near_even, near_odd, far_even, far_odd) = (m1 + m2, (m1 - m2) * NEAR, m3 + m4, (m3 - m4) * FAR);
        let last = far_odd.mul_add(2.0, near_odd.mul_add(0.5, m5));
        [m0 + near_even + far_even, near_odd + far_odd, far_even.mul_add(2.0, near_even * 0.5), last]
    }
}

/// `A`.
pub struct OutputGradient;

impl Transform<4, 6> for OutputGradient {
    #[inline(always)]
    fn line<S: Simd>([y0, y1, y2, y3]: [Vector<S>; 4]) -> [Vector<S>; 6] {
        let (near_even, near_odd) = (y2.mul_add(0.5, y0), y3.mul_add(0.5, y1));
        let (far_even, far_odd) = (y2.mul_add(2.0, y0), y3.mul_add(2.0, y1));
        let near = [near_odd.mul_add(NEAR, near_even), (-near_odd).mul_add(NEAR, near_even)];
        [y0, near[0], near[1], far_odd.mul_add(FAR, far_even), (-far_odd).mul_add(FAR, far_even), y3]
    }
}

/// `Gᵀ`.
pub struct FilterGradient;

impl Transform<6, 3> for FilterGradient {
    #[inline(always)]
    fn line<S: Simd>([u0, u1, u2, u3, u4, u5]: [Vector<S>; 6]) -> [Vector<S>; 3] {
        let (near_even, far_even) = ((u1 + u2) * NEAR_WEIGHT, (u3 + u4) * FAR_WEIGHT);
        let odd = (u1 - u2).mul_add(NEAR * NEAR_WEIGHT, (u3 - u4) * (FAR * FAR_WEIGHT));
        [u0 + near_even + far_even, odd, far_even.mul_add(2.0, near_even.mul_add(0.5, u5))]
    }
}

/// `G`.
const FILTER: [[f32; 3]; 6] = [
    [1.0, 0.0, 0.0],
    [NEAR_WEIGHT, NEAR_WEIGHT * NEAR, NEAR_WEIGHT * 0.5],
    [NEAR_WEIGHT, NEAR_WEIGHT * -NEAR, NEAR_WEIGHT * 0.5],
    [FAR_WEIGHT, FAR_WEIGHT * FAR, FAR_WEIGHT * 2.0],
    [FAR_WEIGHT, FAR_WEIGHT * -FAR, FAR_WEIGHT * 2.0],
    [0.0, 0.0, 1.0],
];

/// Transforms a panel of weights, `[tap][channel][LANES]`, and passes each position's
/// `[channel][LANES]` to `take`. It goes by rows of positions, to stay in the cache.
pub unsafe fn transform_weights(
    level: Level,
    taps: *const f32,
    channels: usize,
    staging: &mut Scratch,
    take: impl Fn(usize, *const f32),
) {
    let (size, stride) = (channels * LANES, (channels + 1) * LANES);
    let line = staging.floats(6 * stride);
    for (row, factors) in FILTER.into_iter().enumerate() {
        vectorized!(level, simd => filter_row(simd, factors, taps, size, line, stride));
        (0..6).for_each(|column| take(row * 6 + column, line.add(column * stride)));
    }
}

#[inline(always)]
unsafe fn filter_row<S: Simd>(
    simd: S,
    factors: [f32; 3],
    taps: *const f32,
    size: usize,
    line: *mut f32,
    stride: usize,
) {
    for index in starts(size) {
        let mut mixed = [splat(simd, 0.0); 3];
        for (column, mixed) in mixed.iter_mut().enumerate() {
            let tap = taps.add(column * size + index);
            *mixed = load(simd, tap) * factors[0];
            *mixed = load(simd, tap.add(3 * size)).mul_add(factors[1], *mixed);
            *mixed = load(simd, tap.add(6 * size)).mul_add(factors[2], *mixed);
        }
        store(mixed[0], line.add(index));
        for column in [1, 3] {
            let [first, second, third] = FILTER[column];
            let even = mixed[2].mul_add(third, mixed[0] * first);
            store(mixed[1].mul_add(second, even), line.add(column * stride + index));
            store((-mixed[1]).mul_add(second, even), line.add((column + 1) * stride + index));
        }
        store(mixed[2], line.add(5 * stride + index));
    }
}
