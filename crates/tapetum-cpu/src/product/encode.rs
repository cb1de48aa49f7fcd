//! Turns floats into the words of a product.

use fearless_simd::{Level, u32x16};

use super::{Format, ROW_TAIL};
use crate::simd::*;

/// The rows that [`encode_rows`] takes at once.
pub const MOST_ROWS: usize = 3 * LANES;

/// The norm that integer rows and columns are scaled to.
const NORM: f32 = 32_700.0;

/// Adding 1.5 × 2²³ leaves a small float, rounded to an integer, in the low bits.
const ROUNDING: f32 = 12_582_912.0;

/// A factor that brings numbers whose squares sum to `squares` into the range where squaring is safe.
#[inline(always)]
fn rescue<S: Simd>(squares: Vector<S>) -> Vector<S> {
    let simd = squares.token();
    let large = squares.simd_gt(1e36).select(splat(simd, 1e-24), splat(simd, 1.0));
    squares.simd_lt(1e-26).select(splat(simd, 1e22), large)
}

/// The step between integers, and its inverse, for numbers whose squares sum to `squares` after
/// being multiplied by `factor`. NaN and infinity stay in the step, and so reach the results.
#[inline(always)]
fn steps<S: Simd>(squares: Vector<S>, factor: Vector<S>) -> (Vector<S>, Vector<S>) {
    let step = squares.sqrt() / (factor * NORM);
    (step, step.simd_lt(f32::MIN_POSITIVE).select(splat(step.token(), 0.0), step.recip()))
}

#[inline(always)]
fn halves<S: Simd>(format: Format, values: Vector<S>, inverse_step: Vector<S>) -> u32x16<S> {
    if format == Format::I16 { values.mul_add(inverse_step, ROUNDING).to_bits() } else { Bf16::round(values) }
}

/// Encodes each `(source, target)` row of `depth` floats, which are overwritten up to a whole
/// vector. Integer rows are first multiplied by `balance`.
pub unsafe fn encode_rows(
    level: Level,
    format: Format,
    rows: &[(*mut f32, *mut f32)],
    depth: usize,
    balance: *const f32,
) {
    vectorized!(level, simd => match format {
        Format::I16 => integer_rows(simd, rows, depth, balance),
        Format::F32 => for &(source, target) in rows {
            copy_vectors(simd, source, target, depth);
        },
        Format::Bf16 => for &(source, target) in rows {
            *source.add(depth) = 0.0;
            for index in starts(depth) {
                Bf16::store(load(simd, source.add(index)), target.cast::<Bf16>().add(index));
            }
        },
    });
}

#[inline(always)]
unsafe fn integer_rows<S: Simd>(simd: S, rows: &[(*mut f32, *mut f32)], depth: usize, balance: *const f32) {
    let (zero, last) = (splat(simd, 0.0), (depth - 1) / LANES * LANES);
    let last_lanes = first_lanes(simd, depth - last);
    let mut sums = [1.0; MOST_ROWS];
    for (sum, &(source, _)) in sums.iter_mut().zip(rows) {
        let values = last_lanes.select(load(simd, source.add(last)) * load(simd, balance.add(last)), zero);
        let mut squares = values * values;
        store(values, source.add(last));
        for index in starts(last) {
            let values = load(simd, source.add(index)) * load(simd, balance.add(index));
            squares = values.mul_add(values, squares);
            store(values, source.add(index));
        }
        *sum = squares.reduce_sum();
    }
    // Roots and divisions are slow, so sixteen rows share each.
    let scale_at = Format::I16.row_size(depth) - ROW_TAIL;
    for (rows, sums) in rows.chunks(LANES).zip(sums.as_chunks_mut::<LANES>().0) {
        let factors = rescue(load(simd, sums.as_ptr()));
        if factors.simd_ne(1.0).any_true() {
            for (lane, &(source, _)) in rows.iter().enumerate().filter(|&(lane, _)| factors[lane] != 1.0) {
                let mut squares = zero;
                for index in starts(depth) {
                    let values = load(simd, source.add(index)) * factors[lane];
                    squares = values.mul_add(values, squares);
                }
                sums[lane] = squares.reduce_sum();
            }
        }
        let (step, inverse) = steps(load(simd, sums.as_ptr()), factors);
        let (step, inverse) = (step.to_array(), inverse.to_array());
        for (lane, &(source, target)) in rows.iter().enumerate() {
            let inverse = splat(simd, inverse[lane]);
            for index in starts(depth) {
                store_halves(
                    halves(Format::I16, load(simd, source.add(index)), inverse),
                    target.cast::<u16>().add(index),
                );
            }
            *target.add(scale_at) = step[lane];
        }
    }
}

/// Encodes `depth` vectors, `stride` elements apart, as one panel.
#[inline(never)]
pub unsafe fn encode_columns<E: Element>(
    level: Level,
    format: Format,
    source: *const E,
    stride: usize,
    depth: usize,
    panel: *mut f32,
) {
    vectorized!(level, simd => match format {
        Format::F32 => for index in 0..depth {
            store(load(simd, source.add(index * stride)), panel.add((1 + index) * LANES));
        },
        Format::Bf16 => pair_columns(Format::Bf16, splat(simd, 1.0), source, stride, depth, panel),
        Format::I16 => {
            let mut squares = column_squares(simd, None, source, stride, depth);
            let factors = rescue(squares);
            if factors.simd_ne(1.0).any_true() {
                squares = column_squares(simd, Some(factors), source, stride, depth);
            }
            let (step, inverse) = steps(squares, factors);
            store(step, panel);
            pair_columns(Format::I16, inverse, source, stride, depth, panel);
        }
    });
}

#[inline(always)]
unsafe fn column_squares<S: Simd, E: Element>(
    simd: S,
    factors: Option<Vector<S>>,
    source: *const E,
    stride: usize,
    depth: usize,
) -> Vector<S> {
    // Four sums hide the latency of each.
    let mut sums = [splat(simd, 0.0); 4];
    for first in (0..depth.div_ceil(4)).map(|quad| quad * 4) {
        for (offset, sum) in sums.iter_mut().enumerate() {
            if first + offset < depth {
                let values = load(simd, source.add((first + offset) * stride));
                let values = if let Some(factors) = factors { values * factors } else { values };
                *sum = values.mul_add(values, *sum);
            }
        }
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

#[inline(always)]
unsafe fn pair_columns<S: Simd, E: Element>(
    format: Format,
    inverse_step: Vector<S>,
    source: *const E,
    stride: usize,
    depth: usize,
    panel: *mut f32,
) {
    let simd = inverse_step.token();
    for word in 0..depth / 2 {
        let low = halves(format, load(simd, source.add(2 * word * stride)), inverse_step);
        let high = halves(format, load(simd, source.add((2 * word + 1) * stride)), inverse_step);
        store(Vector::from_bits(low & 0xffff | high << 16), panel.add((1 + word) * LANES));
    }
    if depth % 2 == 1 {
        let low = halves(format, load(simd, source.add((depth - 1) * stride)), inverse_step);
        store(Vector::from_bits(low & 0xffff), panel.add((1 + depth / 2) * LANES));
    }
}
