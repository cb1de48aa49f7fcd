//! The arithmetic of each format.

use fearless_simd::{i16x32, i32x16};

use crate::simd::*;

/// A format's step of a sum. Words and sums travel as the bits of floats.
pub trait Dot {
    /// Whether some sums of a tile take their words [in pairs](Paired).
    const PAIRS: bool = false;

    unsafe fn dot<S: Simd>(sums: Vector<S>, left: Vector<S>, right: Vector<S>) -> Vector<S>;

    #[inline(always)]
    fn join<S: Simd>(first: Vector<S>, second: Vector<S>) -> Vector<S> {
        first + second
    }

    /// A row's scale in every lane, or the scales of a panel's columns.
    #[inline(always)]
    unsafe fn scale<S: Simd>(simd: S, _at: *const f32, _is_row: bool) -> Vector<S> {
        splat(simd, 1.0)
    }

    #[inline(always)]
    fn finish<S: Simd>(
        sums: Vector<S>,
        _row: Vector<S>,
        _columns: Vector<S>,
        earlier: Option<Vector<S>>,
    ) -> Vector<S> {
        if let Some(earlier) = earlier { sums + earlier } else { sums }
    }
}

pub struct Floats;

impl Dot for Floats {
    #[inline(always)]
    unsafe fn dot<S: Simd>(sums: Vector<S>, left: Vector<S>, right: Vector<S>) -> Vector<S> {
        left.mul_add(right, sums)
    }
}

/// With `VNNI` and AVX2, the processor must have that extension.
pub struct Integers<const PAIRS: bool = false, const VNNI: bool = false>;

impl<const PAIRS: bool, const VNNI: bool> Dot for Integers<PAIRS, VNNI> {
    const PAIRS: bool = PAIRS;

    #[inline(always)]
    unsafe fn dot<S: Simd>(sums: Vector<S>, left: Vector<S>, right: Vector<S>) -> Vector<S> {
        on_avx512!("vpdpwssd {sums}, {left}, {right}"; sums, left, right);
        if VNNI {
            on_avx2!("{{vex}} vpdpwssd {sums}, {left}, {right}"; sums, left, right);
        }
        let products = left.bitcast::<i16x32<S>>().pairwise_dot_product(right.bitcast::<i16x32<S>>());
        (sums.bitcast::<i32x16<S>>() + products).bitcast()
    }

    #[inline(always)]
    fn join<S: Simd>(first: Vector<S>, second: Vector<S>) -> Vector<S> {
        Vector::from_bits(first.to_bits() + second.to_bits())
    }

    #[inline(always)]
    unsafe fn scale<S: Simd>(simd: S, at: *const f32, is_row: bool) -> Vector<S> {
        if is_row { splat(simd, *at) } else { load(simd, at) }
    }

    #[inline(always)]
    fn finish<S: Simd>(
        sums: Vector<S>,
        row: Vector<S>,
        columns: Vector<S>,
        earlier: Option<Vector<S>>,
    ) -> Vector<S> {
        let sums = sums.bitcast::<i32x16<S>>().to_float::<Vector<S>>() * columns;
        if let Some(earlier) = earlier { sums.mul_add(row, earlier) } else { sums * row }
    }
}

/// Integers that trade multiplications for additions, by Winograd's inner product of 1968:
///
/// `a₁b₁ + a₂b₂ = (a₁ + b₂)(a₂ + b₁) − a₁a₂ − b₁b₂`
///
/// The last two terms belong to a row or a column alone, and their sums are its offset. Integers wrap, so the
/// result is exactly the plain one. That pays where some units can add but cannot multiply.
pub type Paired = Integers<true>;

impl Paired {
    /// Adds the product of two words of each side, and their share of both offsets.
    #[inline(always)]
    pub unsafe fn dot_pairs<S: Simd>(
        sums: Vector<S>,
        left: [Vector<S>; 2],
        right: [Vector<S>; 2],
    ) -> Vector<S> {
        let ([a1, a2], [b1, b2]) = (left, right);
        // In one piece, or the compiler would make many sums ahead and run out of registers.
        on_avx512!(
            "vpaddw {first}, {a1}, {b2}; vpaddw {second}, {a2}, {b1}; vpdpwssd {sums}, {first}, {second}";
            sums, a1, a2, b1, b2; first, second
        );
        let first = a1.bitcast::<i16x32<S>>() + b2.bitcast::<i16x32<S>>();
        let second = a2.bitcast::<i16x32<S>>() + b1.bitcast::<i16x32<S>>();
        Self::dot(sums, first.bitcast(), second.bitcast())
    }
}

/// Under AVX-512 this format is chosen only if the processor has its instruction.
pub struct Halves;

impl Dot for Halves {
    #[inline(always)]
    unsafe fn dot<S: Simd>(sums: Vector<S>, left: Vector<S>, right: Vector<S>) -> Vector<S> {
        on_avx512!("vdpbf16ps {sums}, {left}, {right}"; sums, left, right);
        let (left, right) = (left.to_bits(), right.to_bits());
        let sums =
            Vector::from_bits(left & 0xffff_0000).mul_add(Vector::from_bits(right & 0xffff_0000), sums);
        Vector::from_bits(left << 16).mul_add(Vector::from_bits(right << 16), sums)
    }
}
