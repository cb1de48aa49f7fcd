//! One vector type for every instruction set.
//!
//! A vector is always 16 floats: one register under AVX-512, two under AVX2 and four under NEON.
//! Layouts and edge cases are therefore the same on every processor.

mod assembly;
pub mod maths;

pub(crate) use assembly::{in_assembly, on_avx2, on_avx512};
pub use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16, mask32x16, u8x16, u16x16, u16x32, u32x16};

pub const LANES: usize = 16;

/// The elements of two vectors: a cache line of `bf16`.
pub const PAIR: usize = 2 * LANES;

pub type Vector<S> = f32x16<S>;

/// Evaluates `$body` with `$simd` bound to the level's token, compiled for that level. Whatever it
/// calls with the token must be `#[inline(always)]`, or it loses the level's instructions.
macro_rules! vectorized {
    ($level:expr, $simd:ident => $body:expr) => {{
        #[cfg(target_arch = "x86_64")]
        let result = $crate::simd::vectorized!(@x86 $level, $simd => $body);
        #[cfg(not(target_arch = "x86_64"))]
        let result = fearless_simd::dispatch!($level, $simd => $body);
        result
    }};
    // Three copies, not the library's four: SSE4.2 is not worth its build time.
    (@x86 $level:expr, $simd:ident => $body:expr) => {
        match $level {
            fearless_simd::Level::Avx512($simd) => fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body),
            fearless_simd::Level::Avx2($simd) => fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body),
            level => {
                let $simd = level.as_sse2().expect("every x86-64 processor has SSE2");
                fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
            }
        }
    };
}
pub(crate) use vectorized;

/// Evaluates `$body` for each listed number under `$count`. A loop over an array of vectors that the compiler
/// chose not to unroll would move the whole array from registers to memory.
macro_rules! unrolled {
    ($index:ident in [$($number:literal)*] under $count:expr => $body:expr) => {{
        $(if $number < $count { let $index: usize = $number; $body; })*
    }};
}
pub(crate) use unrolled;

/// Evaluates `$body` with `$element` naming the type of a float slot's elements.
macro_rules! with_float {
    ($storage:expr, $element:ident => $body:expr) => {
        if $storage == tapetum_graph::Storage::Bf16 {
            type $element = $crate::simd::Bf16;
            $body
        } else {
            type $element = f32;
            $body
        }
    };
}
pub(crate) use with_float;

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f32) -> Vector<S> {
    Vector::splat(simd, value)
}

#[inline(always)]
pub unsafe fn load<S: Simd, E: Element>(simd: S, source: *const E) -> Vector<S> {
    E::load(simd, source)
}

#[inline(always)]
pub unsafe fn store<S: Simd>(values: Vector<S>, target: *mut f32) {
    target.cast::<[f32; LANES]>().write_unaligned(values.to_array());
}

/// Writes the first `count` lanes, or all if there are fewer.
#[inline(always)]
pub unsafe fn store_first<S: Simd, E: Element>(values: Vector<S>, target: *mut E, count: usize) {
    if count >= LANES {
        return E::store(values, target);
    }
    let mut whole = [E::default(); LANES];
    E::store(values, whole.as_mut_ptr());
    // Four copies of fixed sizes are much cheaper than a call to `memcpy`.
    let mut done = 0;
    for size in [8, 4, 2, 1] {
        if count & size != 0 {
            target.add(done).copy_from_nonoverlapping(whole.as_ptr().add(done), size);
            done += size;
        }
    }
}

/// Writes a whole cache line, past the cache where the processor can. Other threads see it only after
/// [`finish_streams`].
#[inline(always)]
pub unsafe fn stream<S: Simd>(values: Vector<S>, line: *mut f32) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::*;
        let (simd, values) = (values.token(), values.to_array());
        if is_avx512(simd) {
            _mm512_stream_ps(line, _mm512_loadu_ps(values.as_ptr()));
        } else if is_avx2(simd) {
            // The narrower store is always in SSE's encoding, which stalls Intel's cores among AVX instructions.
            for part in [0, 8] {
                _mm256_stream_ps(line.add(part), _mm256_loadu_ps(values.as_ptr().add(part)));
            }
        } else {
            for part in [0, 4, 8, 12] {
                _mm_stream_ps(line.add(part), _mm_loadu_ps(values.as_ptr().add(part)));
            }
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    store(values, line);
}

/// Whether a vector is one register, of which there are 32.
#[inline(always)]
pub fn is_avx512<S: Simd>(simd: S) -> bool {
    #[cfg(target_arch = "x86_64")]
    return matches!(simd.level(), fearless_simd::Level::Avx512(_));
    #[cfg(not(target_arch = "x86_64"))]
    return (false, simd).0;
}

/// Whether a vector is two registers, of which there are 16.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn is_avx2<S: Simd>(simd: S) -> bool {
    matches!(simd.level(), fearless_simd::Level::Avx2(_))
}

/// Orders this thread's streamed writes before its later ones.
pub fn finish_streams() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// Converts `count` elements, at least one, and the rest of the last vector.
#[inline(always)]
pub unsafe fn copy_vectors<S: Simd, E: Element>(simd: S, source: *const E, target: *mut f32, count: usize) {
    // Many rows are one or two vectors, too short to repay the set-up of an unrolled loop.
    store(load(simd, source), target);
    if count > LANES {
        store(load(simd, source.add(LANES)), target.add(LANES));
        for index in (2..count.div_ceil(LANES)).map(|vector| vector * LANES) {
            keep_loop();
            store(load(simd, source.add(index)), target.add(index));
        }
    }
}

/// Writes `values` over `count` elements, and the rest of the last vector.
#[inline(always)]
pub unsafe fn fill_vectors<S: Simd>(values: Vector<S>, target: *mut f32, count: usize) {
    for index in starts(count) {
        keep_loop();
        store(values, target.add(index));
    }
}

/// What rows are gathered as. A copy runs on to the end of a cache line's worth.
pub trait Gathered: Element {
    unsafe fn copy<S: Simd, E: Element>(simd: S, source: *const E, target: *mut Self, count: usize);
}

impl Gathered for f32 {
    #[inline(always)]
    unsafe fn copy<S: Simd, E: Element>(simd: S, source: *const E, target: *mut Self, count: usize) {
        copy_vectors(simd, source, target, count);
    }
}

impl Gathered for Bf16 {
    #[inline(always)]
    unsafe fn copy<S: Simd, E: Element>(simd: S, source: *const E, target: *mut Self, count: usize) {
        let mut index = 0;
        loop {
            keep_loop();
            store(E::load_halves(simd, source.add(index)), target.add(index).cast());
            index += PAIR;
            if index >= count {
                break;
            }
        }
    }
}

/// Stops the compiler from turning a loop into `memcpy` or `memset`, which are slow for short rows.
#[inline(always)]
pub fn keep_loop() {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::AcqRel);
}

/// The start of each vector that `count` elements touch.
#[inline(always)]
pub fn starts(count: usize) -> impl Iterator<Item = usize> {
    (0..count.div_ceil(LANES)).map(|vector| vector * LANES)
}

/// Writes the low half of each lane.
#[inline(always)]
pub unsafe fn store_halves<S: Simd>(values: u32x16<S>, target: *mut u16) {
    let (low, high) = values.split();
    target.cast::<[u16; LANES]>().write_unaligned(low.narrow(high).to_array());
}

/// True in the first `count` lanes.
#[inline(always)]
pub fn first_lanes<S: Simd>(simd: S, count: usize) -> mask32x16<S> {
    let lanes = i32x16::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]);
    lanes.simd_lt(count.min(LANES) as i32)
}

/// Asks for a cache line that will be read soon. Any address is allowed.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

/// A type that slots hold. Arithmetic is always `f32`.
pub trait Element: Copy + Default {
    unsafe fn load<S: Simd>(simd: S, source: *const Self) -> Vector<S>;

    unsafe fn store<S: Simd>(values: Vector<S>, target: *mut Self);

    fn to_f32(self) -> f32;

    /// A pair of vectors as `bf16`, in the bits of one. Under AVX-512 the processor must have `bf16`.
    #[inline(always)]
    unsafe fn load_halves<S: Simd>(simd: S, source: *const Self) -> Vector<S> {
        Bf16::pack(load(simd, source), load(simd, source.add(LANES)))
    }
}

impl Element for f32 {
    #[inline(always)]
    unsafe fn load<S: Simd>(simd: S, source: *const Self) -> Vector<S> {
        Vector::load_array(simd, source.cast::<[f32; LANES]>().read_unaligned())
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(values: Vector<S>, target: *mut Self) {
        store(values, target);
    }

    fn to_f32(self) -> f32 {
        self
    }
}

/// The upper half of an `f32`.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Bf16(u16);

impl Bf16 {
    /// Rounds to nearest, ties to even, into the low half of each lane.
    #[inline(always)]
    pub fn round<S: Simd>(values: Vector<S>) -> u32x16<S> {
        let bits = values.to_bits();
        let rounded = bits + 0x7fff + ((bits >> 16) & 1);
        // The carry out of a NaN's payload could otherwise turn it into a number.
        values.is_nan().select(u32x16::splat(values.token(), u32::MAX), rounded) >> 16
    }

    /// Two vectors as the bits of one. Under AVX-512 the processor must have `bf16`.
    #[inline(always)]
    unsafe fn pack<S: Simd>(first: Vector<S>, second: Vector<S>) -> Vector<S> {
        on_avx512!("vcvtne2ps2bf16 {first}, {second}, {first}"; first, second);
        Self::round(first).narrow(Self::round(second)).bitcast()
    }

    /// Two vectors as they are after [`pack`](Self::pack).
    #[inline(always)]
    pub unsafe fn round_pair<S: Simd>(first: Vector<S>, second: Vector<S>) -> [Vector<S>; 2] {
        let halves = Self::pack(first, second).bitcast::<u16x32<S>>();
        let (first, second) = u16x32::splat(first.token(), 0).interleave(halves);
        [first.bitcast(), second.bitcast()]
    }

    /// Two vectors that are rounded already, as the bits of one.
    #[inline(always)]
    pub fn join<S: Simd>(first: Vector<S>, second: Vector<S>) -> Vector<S> {
        first.bitcast::<u16x32<S>>().unzip_high(second.bitcast::<u16x32<S>>()).bitcast()
    }
}

#[inline(always)]
fn widen<S: Simd>(halves: u16x16<S>) -> u32x16<S> {
    let (low, high) = halves.widen();
    low.combine(high)
}

impl Element for Bf16 {
    #[inline(always)]
    unsafe fn load<S: Simd>(simd: S, source: *const Self) -> Vector<S> {
        Vector::from_bits(
            widen(u16x16::load_array(simd, source.cast::<[u16; LANES]>().read_unaligned())) << 16,
        )
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(values: Vector<S>, target: *mut Self) {
        store_halves(Self::round(values), target.cast());
    }

    fn to_f32(self) -> f32 {
        f32::from_bits(u32::from(self.0) << 16)
    }

    #[inline(always)]
    unsafe fn load_halves<S: Simd>(simd: S, source: *const Self) -> Vector<S> {
        load(simd, source.cast::<f32>())
    }
}

impl Element for u8 {
    #[inline(always)]
    unsafe fn load<S: Simd>(simd: S, source: *const Self) -> Vector<S> {
        let (low, high) = u8x16::load_array(simd, source.cast::<[u8; LANES]>().read()).widen();
        widen(low.combine(high)).cast_signed().to_float()
    }

    /// The values are whole numbers from 0 to 255 already.
    #[inline(always)]
    unsafe fn store<S: Simd>(values: Vector<S>, target: *mut Self) {
        let (low, high) = values.to_int::<i32x16<S>>().cast_unsigned().split();
        let (low, high) = low.narrow(high).split();
        target.cast::<[u8; LANES]>().write(low.narrow(high).to_array());
    }

    fn to_f32(self) -> f32 {
        self.into()
    }
}
