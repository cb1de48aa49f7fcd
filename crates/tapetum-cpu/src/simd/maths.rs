//! Functions of vectors, good to a few units in the last place. NaN comes through each.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

use fearless_simd::i32x16;

use super::{Vector, splat};
use fearless_simd::prelude::*;

/// Adding 1.5 × 2²³ leaves a small float, rounded to an integer, in the low bits.
pub const ROUNDING: f32 = 12_582_912.0;

/// Evaluates a polynomial whose coefficients start with the constant.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: Vector<S>, coefficients: [f32; N]) -> Vector<S> {
    let mut sum = splat(x.token(), coefficients[N - 1]);
    for power in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[power]);
    }
    sum
}

#[inline(always)]
pub fn maximum<S: Simd>(left: Vector<S>, right: Vector<S>) -> Vector<S> {
    (left.simd_gt(right) | left.is_nan()).select(left, right)
}

#[inline(always)]
pub fn minimum<S: Simd>(left: Vector<S>, right: Vector<S>) -> Vector<S> {
    (left.simd_lt(right) | left.is_nan()).select(left, right)
}

#[inline(always)]
pub fn exp<S: Simd>(x: Vector<S>) -> Vector<S> {
    // Past these the result is zero or infinite anyway.
    let x = x.simd_lt(-104.0).select(splat(x.token(), -104.0), x);
    let x = x.simd_gt(89.0).select(splat(x.token(), 89.0), x);
    let (factor, whole) = split_power(x);
    // Two factors, since one would leave the range of an exponent at either end.
    let half = whole >> 1;
    factor * power_of_two(half) * power_of_two(whole - half)
}

/// A quicker [`exp`] for a softmax, whose arguments are at most 0. What would be under 2⁻¹²⁶ is 0.
#[inline(always)]
pub fn exp_of_negative<S: Simd>(x: Vector<S>) -> Vector<S> {
    let (factor, whole) = split_power(x);
    x.simd_lt(-87.0).select(splat(x.token(), 0.0), factor * power_of_two(whole))
}

/// `exp(x)` as a factor near 1 and a power of two.
#[inline(always)]
fn split_power<S: Simd>(x: Vector<S>) -> (Vector<S>, i32x16<S>) {
    let shifted = x.mul_add(LOG2_E, ROUNDING);
    let twos = shifted - ROUNDING;
    // ln 2 in two parts, the first so short that its product is exact.
    let rest = twos.mul_add(2.121_944_4e-4, twos.mul_add(-355.0 / 512.0, x));
    let taylor = [1.0, 1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0];
    (polynomial(rest, taylor), (shifted.to_bits() - ROUNDING.to_bits()).cast_signed())
}

#[inline(always)]
fn power_of_two<S: Simd>(exponent: i32x16<S>) -> Vector<S> {
    ((exponent + 127) << 23).bitcast()
}

#[inline(always)]
pub fn sigmoid<S: Simd>(x: Vector<S>) -> Vector<S> {
    (exp(-x) + 1.0).recip()
}

#[inline(always)]
pub fn tanh<S: Simd>(x: Vector<S>) -> Vector<S> {
    // Near zero the closed form cancels, so the Taylor series takes over.
    let near = x * polynomial(x * x, [1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0, 62.0 / 2835.0]);
    x.abs().simd_lt(0.3).select(near, sigmoid(x * 2.0).mul_add(2.0, -1.0))
}

#[inline(always)]
pub fn erf<S: Simd>(x: Vector<S>) -> Vector<S> {
    // A minimax fit with a relative error of 2e-8, up to where the result rounds to 1.
    let above = [FRAC_2_SQRT_PI, 0.190_404_3, 0.052_748_457, 0.003_765_531_6, 2.848_821e-4, 2.050_119e-6];
    let below = [1.0, 0.502_074_2, 0.114_108_235, 0.014_969_042_5, 0.001_162_517_4, 3.809_201_7e-5];
    let inside = x * polynomial(x * x, above) / polynomial(x * x, below);
    (x * x).simd_gt(15.3).select(splat(x.token(), 1.0).copysign(x), inside)
}

/// `exp(-x² / 2)`.
#[inline(always)]
pub fn bell<S: Simd>(x: Vector<S>) -> Vector<S> {
    exp_of_negative(x * x * -0.5)
}

/// GELU and its slope, from `x` and its [`bell`].
#[inline(always)]
pub fn gelu<S: Simd>(x: Vector<S>, bell: Vector<S>) -> [Vector<S>; 2] {
    // A minimax fit of the normal distribution's tail, with an error of 7e-9.
    let fit = [0.117_183_34, 0.055_652_74, 0.299_257_8, -0.280_744_22, 0.418_996_9, -0.110_346_57];
    let nearness = splat(x.token(), 3.6) / (x.abs() + 3.6);
    let tail = polynomial(nearness, fit) * (nearness * bell);
    let share = x.simd_lt(0.0).select(tail, splat(x.token(), 1.0) - tail);
    [x * share, (x * bell).mul_add(0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2, share)]
}
