//! Turns floats into the words of a product.

use fearless_simd::{Level, u16x32, u32x16};

use super::{Format, RowBlock};
use crate::simd::*;

/// The rows that [`encode_rows`] takes at once.
pub const MOST_ROWS: usize = 3 * LANES;

/// The norm that integer rows and columns are scaled to.
const NORM: f32 = 32_700.0;

/// Adding 1.5 × 2²³ leaves a small float, rounded to an integer, in the low bits.
const ROUNDING: f32 = 12_582_912.0;

/// A factor that brings numbers whose squares sum to `squares` into the range where squaring is safe.
#[inline(always)]
pub fn rescue<S: Simd>(squares: Vector<S>) -> Vector<S> {
    let simd = squares.token();
    let large = squares.simd_gt(1e36).select(splat(simd, 1e-24), splat(simd, 1.0));
    squares.simd_lt(1e-26).select(splat(simd, 1e22), large)
}

/// The step between integers, and its inverse, for numbers whose squares sum to `squares` after
/// being multiplied by `factor`. NaN and infinity stay in the step, and so reach the results.
#[inline(always)]
pub fn steps<S: Simd>(squares: Vector<S>, factor: Vector<S>) -> (Vector<S>, Vector<S>) {
    let step = squares.sqrt() / (factor * NORM);
    (step, step.simd_lt(f32::MIN_POSITIVE).select(splat(step.token(), 0.0), step.recip()))
}

/// The nearest number of steps, in the low half of each lane.
#[inline(always)]
pub fn round_to_steps<S: Simd>(values: Vector<S>, inverse_step: Vector<S>) -> u32x16<S> {
    values.mul_add(inverse_step, ROUNDING).to_bits()
}

#[inline(always)]
fn halves<S: Simd>(format: Format, values: Vector<S>, inverse_step: Vector<S>) -> u32x16<S> {
    if format == Format::I16 { round_to_steps(values, inverse_step) } else { Bf16::round(values) }
}

/// Encodes rows of `depth` floats as integers, after multiplying them by `balance`. Each row comes with its
/// number in `block`. Both are read up to a whole pair of vectors.
pub unsafe fn encode_rows(
    level: Level,
    rows: &[(*const f32, usize)],
    depth: usize,
    balance: *const f32,
    block: RowBlock,
) {
    vectorized!(level, simd => integer_rows(simd, rows, depth, balance, block));
}

/// The sums of neighbouring lanes of `first`, and then of `second`.
#[inline(always)]
fn fold<S: Simd>(first: Vector<S>, second: Vector<S>) -> Vector<S> {
    first.unzip_low(second) + first.unzip_high(second)
}

/// The sums of the squares of four rows, each in four lanes.
#[inline(always)]
unsafe fn row_squares<S: Simd>(
    simd: S,
    sources: [*const f32; 4],
    factors: Option<[f32; 4]>,
    depth: usize,
    balance: *const f32,
) -> Vector<S> {
    let (zero, last) = (splat(simd, 0.0), (depth - 1) / LANES * LANES);
    let mut squares = [zero; 4];
    macro_rules! add {
        ($index:expr, |$values:ident| $kept:expr) => {
            for row in 0..4 {
                let $values = load(simd, sources[row].add($index)) * load(simd, balance.add($index));
                let values = if let Some(factors) = factors { $kept * factors[row] } else { $kept };
                squares[row] = values.mul_add(values, squares[row]);
            }
        };
    }
    for index in starts(last) {
        keep_loop();
        add!(index, |values| values);
    }
    add!(last, |values| first_lanes(simd, depth - last).select(values, zero));
    fold(fold(squares[0], squares[1]), fold(squares[2], squares[3]))
}

#[inline(always)]
unsafe fn integer_rows<S: Simd>(
    simd: S,
    rows: &[(*const f32, usize)],
    depth: usize,
    balance: *const f32,
    block: RowBlock,
) {
    // Rows go in fours, and the last fills up its four.
    let four = |first: usize| [0, 1, 2, 3].map(|row| *rows.get_unchecked((first + row).min(rows.len() - 1)));
    let (mut sums, mut steps_of, mut inverses) =
        ([splat(simd, 1.0); MOST_ROWS / 4], [0.0; MOST_ROWS], [0.0; MOST_ROWS]);
    for (quad, sums) in sums[..rows.len().div_ceil(4)].iter_mut().enumerate() {
        *sums = row_squares(simd, four(4 * quad).map(|row| row.0), None, depth, balance);
    }
    // Roots and divisions are slow, so sixteen rows share each.
    for (first, sums) in starts(rows.len()).zip(sums.as_chunks_mut::<4>().0) {
        let mut squares = fold(fold(sums[0], sums[1]), fold(sums[2], sums[3]));
        let factors = rescue(squares);
        if factors.simd_ne(1.0).any_true() {
            for (quad, &factors) in factors.to_array().as_chunks::<4>().0.iter().enumerate() {
                let sources = four(first + 4 * quad).map(|row| row.0);
                sums[quad] = row_squares(simd, sources, Some(factors), depth, balance);
            }
            squares = fold(fold(sums[0], sums[1]), fold(sums[2], sums[3]));
        }
        let (step, inverse) = steps(squares, factors);
        store(step, steps_of.as_mut_ptr().add(first));
        store(inverse, inverses.as_mut_ptr().add(first));
    }
    for (row, &(source, number)) in rows.iter().enumerate() {
        let (inverse, target) = (splat(simd, *inverses.get_unchecked(row)), block.row(number));
        for index in (0..depth.div_ceil(PAIR)).map(|pair| pair * PAIR) {
            keep_loop();
            let first =
                round_to_steps(load(simd, source.add(index)) * load(simd, balance.add(index)), inverse);
            let index = index + LANES;
            let second =
                round_to_steps(load(simd, source.add(index)) * load(simd, balance.add(index)), inverse);
            let words = first.bitcast::<u16x32<S>>().unzip_low(second.bitcast::<u16x32<S>>());
            store(words.bitcast::<Vector<S>>(), target.add(index / PAIR * LANES));
        }
        *block.scales.add(number) = *steps_of.get_unchecked(row);
    }
}

/// Encodes a matrix of `[depth, columns]`, whose rows are `stride` elements apart, as panels.
pub unsafe fn encode_panels<E: Element>(
    level: Level,
    format: Format,
    source: *const E,
    stride: usize,
    shape @ [depth, columns]: [usize; 2],
    panels: *mut f32,
    panel_size: usize,
) {
    if format == Format::Bf16 {
        return interleave_rows(level, source, stride, shape, panels.add(LANES), panel_size);
    }
    for column in starts(columns) {
        encode_columns(
            level,
            format,
            source.add(column),
            stride,
            depth,
            panels.add(column / LANES * panel_size),
        );
    }
}

/// Encodes `depth` rows of `columns`, `stride` elements apart, as `bf16` panels. `words` is where the first
/// panel takes the first row.
#[inline(never)]
pub unsafe fn interleave_rows<E: Element>(
    level: Level,
    source: *const E,
    stride: usize,
    [depth, columns]: [usize; 2],
    words: *mut f32,
    panel_size: usize,
) {
    vectorized!(level, simd => for word in 0..depth.div_ceil(2) {
        let (row, mut target) = (source.add(2 * word * stride), words.add(word * LANES));
        for column in (0..columns).step_by(PAIR) {
            let low = E::load_halves(simd, row.add(column)).bitcast::<u16x32<_>>();
            let high = if 2 * word + 1 < depth { E::load_halves(simd, row.add(stride + column)) } else { splat(simd, 0.0) };
            let (first, second) = low.interleave(high.bitcast::<u16x32<_>>());
            store(first.bitcast::<Vector<_>>(), target);
            if column + LANES < columns {
                store(second.bitcast::<Vector<_>>(), target.add(panel_size));
            }
            target = target.wrapping_add(2 * panel_size);
        }
    });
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
