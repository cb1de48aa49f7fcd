//! Turns floats into the words of a product.

use fearless_simd::{Level, u16x32, u32x16, u64x8};

use super::dot::{Dot, Paired};
use super::{Format, HEAD, RowBlock};
use crate::simd::*;

/// The rows that [`encode_rows`] takes at once.
pub const MOST_ROWS: usize = 3 * LANES;

/// The Euclidean norm that the largest eighth of an integer row or column is scaled to. Any two numbers then
/// add up within 16 bits and, by Cauchy–Schwarz, no 32-bit sum of products can overflow.
const NORM: f32 = 16_300.0;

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
    (step, inverted(step))
}

#[inline(always)]
fn inverted<S: Simd>(step: Vector<S>) -> Vector<S> {
    step.simd_lt(f32::MIN_POSITIVE).select(splat(step.token(), 0.0), step.recip())
}

/// The nearest number of steps, in the low half of each lane.
#[inline(always)]
pub fn round_to_steps<S: Simd>(values: Vector<S>, inverse_step: Vector<S>) -> u32x16<S> {
    values.mul_add(inverse_step, maths::ROUNDING).to_bits()
}

#[inline(always)]
fn halves<S: Simd>(format: Format, values: Vector<S>, inverse_step: Vector<S>) -> u32x16<S> {
    if format.is_integer() { round_to_steps(values, inverse_step) } else { Bf16::round(values) }
}

/// Encodes rows of `depth` elements as integers, after multiplying them by `balance`. Each row comes with its
/// number in `block`. Both are read up to a whole pair of vectors.
pub unsafe fn encode_rows<E: Element>(
    level: Level,
    format: Format,
    rows: &[(*const E, usize)],
    depth: usize,
    balance: *const f32,
    block: RowBlock,
) {
    // Only AVX-512 multiplies in pairs.
    vectorized!(level, simd => if format == Format::Paired && (is_avx512(simd) || cfg!(test)) {
        integer_rows::<_, E, true>(simd, rows, depth, balance, block)
    } else {
        integer_rows::<_, E, false>(simd, rows, depth, balance, block)
    });
}

/// The larger of two sums of squares. As bits, a NaN is the largest of all.
#[inline(always)]
fn larger<S: Simd>(first: Vector<S>, second: Vector<S>) -> Vector<S> {
    Vector::from_bits(first.to_bits().max(second.to_bits()))
}

/// Joins neighbouring lanes of `$first`, and then of `$second`.
macro_rules! fold {
    ($join:path, $first:expr, $second:expr) => {{
        let (first, second) = ($first, $second);
        $join(first.unzip_low(second), first.unzip_high(second))
    }};
    ($inner:path, $outer:path; $four:expr) => {{
        let four = $four;
        fold!($outer, fold!($inner, four[0], four[1]), fold!($inner, four[2], four[3]))
    }};
}

/// The squares of four rows' eighths, each row's largest among four lanes.
#[inline(always)]
unsafe fn row_squares<S: Simd, E: Element>(
    simd: S,
    sources: [*const E; 4],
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
    fold!(std::ops::Add::add, larger; squares)
}

#[inline(always)]
unsafe fn integer_rows<S: Simd, E: Element, const PAIRS: bool>(
    simd: S,
    rows: &[(*const E, usize)],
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
        let mut squares = fold!(larger, larger; *sums);
        let factors = rescue(squares);
        if factors.simd_ne(1.0).any_true() {
            for (quad, &factors) in factors.to_array().as_chunks::<4>().0.iter().enumerate() {
                let sources = four(first + 4 * quad).map(|row| row.0);
                sums[quad] = row_squares(simd, sources, Some(factors), depth, balance);
            }
            squares = fold!(larger, larger; *sums);
        }
        let (step, inverse) = steps(squares, factors);
        store(step, steps_of.as_mut_ptr().add(first));
        store(inverse, inverses.as_mut_ptr().add(first));
    }
    let (zero, whole) = (splat(simd, 0.0), depth / PAIR * PAIR);
    let present =
        [first_lanes(simd, depth - whole), first_lanes(simd, (depth - whole).saturating_sub(LANES))];
    for (quad, sums) in sums[..rows.len().div_ceil(4)].iter_mut().enumerate() {
        let (own, mut products) = (four(4 * quad), [zero; 4]);
        macro_rules! write {
            ($index:expr, |$values:ident, $half:ident| $kept:expr) => {
                unrolled!(row in [0 1 2 3] under 4 => {
                    let (source, number) = own[row];
                    let inverse = splat(simd, *inverses.get_unchecked((4 * quad + row).min(rows.len() - 1)));
                    let mut halves = [zero.bitcast::<u16x32<S>>(); 2];
                    unrolled!($half in [0 1] under 2 => {
                        let index = $index + $half * LANES;
                        let $values = load(simd, source.add(index)) * load(simd, balance.add(index));
                        halves[$half] = round_to_steps($kept, inverse).bitcast();
                    });
                    let words = halves[0].unzip_low(halves[1]).bitcast::<Vector<S>>();
                    store(words, block.row(number).add($index / PAIR * LANES));
                    if PAIRS {
                        products[row] = Paired::dot(products[row], words, (words.bitcast::<u64x8<S>>() >> 32).bitcast());
                    }
                })
            };
        }
        for index in (0..whole / PAIR).map(|pair| pair * PAIR) {
            keep_loop();
            write!(index, |values, half| values);
        }
        if whole < depth {
            write!(whole, |values, half| present[half].select(values, zero));
        }
        *sums = fold!(Paired::join, Paired::join; products);
    }
    let mut offsets = [0.0; MOST_ROWS];
    for (first, sums) in starts(rows.len()).zip(sums.as_chunks::<4>().0).filter(|_| PAIRS) {
        store(negated(fold!(Paired::join, Paired::join; *sums)), offsets.as_mut_ptr().add(first));
    }
    for (row, &(_, number)) in rows.iter().enumerate() {
        *block.scales.add(number) = *steps_of.get_unchecked(row);
        *block.offsets.add(number) = *offsets.get_unchecked(row);
    }
}

#[inline(always)]
fn negated<S: Simd>(integers: Vector<S>) -> Vector<S> {
    (-integers.to_bits().cast_signed()).bitcast()
}

/// Writes the offsets of a panel of so many `words`.
#[inline(always)]
pub unsafe fn offset_columns<S: Simd>(simd: S, panel: *mut f32, words: usize) {
    // Two sums hide the latency of each.
    let mut sums = [splat(simd, 0.0); 2];
    for pair in 0..words / 2 {
        let first = panel.add(HEAD + 2 * pair * LANES);
        sums = [sums[1], Paired::dot(sums[0], load(simd, first), load(simd, first.add(LANES)))];
    }
    store(negated(Paired::join(sums[0], sums[1])), panel.add(LANES));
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
        return interleave_rows(level, source, stride, shape, panels.add(HEAD), panel_size);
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

/// Turns so many `bf16` panels into integer ones, in place. It is quicker than going by floats, since each
/// column is scaled by its largest number alone, and so it suits only a short `depth`.
#[inline(never)]
pub unsafe fn halves_to_integers(
    level: Level,
    format: Format,
    [depth, columns]: [usize; 2],
    panels: *mut f32,
    panel_size: usize,
) {
    // Even if all were the largest, no eighth would pass the norm.
    let (words, terms) = (depth.div_ceil(2), depth.div_ceil(8) as f32);
    vectorized!(level, simd => for panel in (0..columns.div_ceil(LANES)).map(|panel| panels.add(panel * panel_size)) {
        let mut largest = [u16x32::splat(simd, 0); 2];
        for word in 0..words {
            let sizes = load(simd, panel.add(HEAD + word * LANES)).bitcast::<u16x32<_>>() & 0x7fff;
            largest = [largest[1], largest[0].max(sizes)];
        }
        let largest = largest[0].max(largest[1]).bitcast::<u32x16<_>>();
        let step = larger(Vector::from_bits(largest << 16), Vector::from_bits(largest & 0xffff_0000)) * (terms.sqrt() / NORM);
        store(step, panel);
        let inverse = inverted(step);
        for word in (0..words).map(|word| panel.add(HEAD + word * LANES)) {
            let bits = load(simd, word).to_bits();
            let low = round_to_steps(Vector::from_bits(bits << 16), inverse);
            let high = round_to_steps(Vector::from_bits(bits & 0xffff_0000), inverse);
            store(Vector::from_bits(low & 0xffff | high << 16), word);
        }
        if format == Format::Paired {
            offset_columns(simd, panel, words);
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
            store(load(simd, source.add(index * stride)), panel.add(HEAD + index * LANES));
        },
        Format::Bf16 => pair_columns(Format::Bf16, splat(simd, 1.0), source, stride, depth, panel),
        Format::I16 | Format::Vnni | Format::Paired => {
            let mut squares = column_squares(simd, None, source, stride, depth);
            let factors = rescue(squares);
            if factors.simd_ne(1.0).any_true() {
                squares = column_squares(simd, Some(factors), source, stride, depth);
            }
            let (step, inverse) = steps(squares, factors);
            store(step, panel);
            pair_columns(Format::I16, inverse, source, stride, depth, panel);
            if format == Format::Paired {
                offset_columns(simd, panel, format.words(depth));
            }
        }
    });
}

/// The squares of each column's largest eighth.
#[inline(always)]
unsafe fn column_squares<S: Simd, E: Element>(
    simd: S,
    factors: Option<Vector<S>>,
    source: *const E,
    stride: usize,
    depth: usize,
) -> Vector<S> {
    let mut sums = [splat(simd, 0.0); 8];
    for first in (0..depth.div_ceil(8)).map(|eight| eight * 8) {
        unrolled!(eighth in [0 1 2 3 4 5 6 7] under depth - first => {
            let values = load(simd, source.add((first + eighth) * stride));
            let values = if let Some(factors) = factors { values * factors } else { values };
            sums[eighth] = values.mul_add(values, sums[eighth]);
        });
    }
    unrolled!(eighth in [1 2 3 4 5 6 7] under 8 => sums[0] = larger(sums[0], sums[eighth]));
    sums[0]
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
        store(Vector::from_bits(low & 0xffff | high << 16), panel.add(HEAD + word * LANES));
    }
    if depth % 2 == 1 {
        let low = halves(format, load(simd, source.add((depth - 1) * stride)), inverse_step);
        store(Vector::from_bits(low & 0xffff), panel.add(HEAD + depth / 2 * LANES));
    }
}
