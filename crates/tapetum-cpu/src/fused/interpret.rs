//! An accumulator machine whose accumulator is half of the processor's vector registers.
//!
//! Each code changes the accumulator, with operands from memory, so a chain of operations stores
//! nothing on the way, and one jump pays for up to sixteen vectors.

use fearless_simd::Level;

use super::BLOCK;
use super::functions::{self, Function};
use crate::simd::*;

/// The most elements that the accumulator holds.
pub const TURN: usize = 16 * LANES;

/// The floats of a register that holds a block. The spare vector spreads registers over the cache sets.
pub const REGISTER: usize = BLOCK + LANES;

/// Floats in the first-level cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register {
    pub bank: Bank,
    pub start: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bank {
    /// The same floats in every turn.
    Turn,
    /// A whole block, of which each turn takes its part.
    Block,
    /// The block that the source has handed over.
    Source,
}

/// Dense memory, and the register that stands in for it when a block's rows are not whole pairs.
#[derive(Clone, Copy, Debug)]
pub struct Port {
    /// Its place in [`Block::memory`].
    pub number: u32,
    pub register: Register,
    pub is_dense: bool,
    pub streams: bool,
}

/// What becomes of the accumulator, `x`.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub enum Code {
    Get(Register),
    Put(Register),
    LoadF32(Port),
    LoadBf16(Port),
    StoreF32(Port),
    /// Also rounds `x` as it was stored.
    StoreBf16(Port),
    Negate,
    Sqrt,
    Relu,
    Add(Register),
    Subtract(Register),
    SubtractFrom(Register),
    Multiply(Register),
    Divide(Register),
    DivideInto(Register),
    Maximum(Register),
    Minimum(Register),
    /// Zeroes `x` where the register is at most zero.
    Masked(Register),
    /// The register, with zeros where `x` is at most zero.
    Mask(Register),
    /// `x * a + b`.
    MultiplyAdd(Register, Register),
    /// `a * b + x`.
    AddProduct(Register, Register),
    /// A function of registers alone.
    Call(Function, [Register; 3]),
    Sum(Register),
    Largest(Register),
    /// Three registers in a row: the deviations' sums, their squares' sums, and the origins.
    Variance(Register),
}

/// Where one block is.
pub struct Block<'a> {
    pub level: Level,
    pub has_bf16: bool,
    /// Starts with a turn that any code may overwrite.
    pub registers: *mut f32,
    pub source: *const f32,
    pub count: usize,
    /// The first element of each port.
    pub memory: &'a [*mut u8],
    /// The block's first element in dense memory, and each pair's distance from it. With no
    /// distances, ports use their registers.
    pub first: usize,
    pub pairs: Option<&'a [usize; BLOCK / PAIR]>,
    /// Whether every pair starts a cache line, if its port does.
    pub is_aligned: bool,
    /// Whether loads should fetch what later blocks will read.
    pub fetches: bool,
}

/// How many bytes ahead a pass over consecutive rows asks for memory.
const LOOK_AHEAD: usize = 4096;

impl Block<'_> {
    #[inline(never)]
    pub unsafe fn run(&self, codes: &[Code]) {
        vectorized!(self.level, simd => {
            if is_avx512(simd) { self.turns::<_, 16>(simd, codes) } else { self.turns::<_, 4>(simd, codes) }
        });
    }

    #[inline(always)]
    unsafe fn turns<S: Simd, const VECTORS: usize>(&self, simd: S, codes: &[Code]) {
        macro_rules! over {
            (pair $index:ident => $body:expr) => { unrolled!($index in [0 2 4 6 8 10 12 14] under VECTORS => $body) };
            ($index:ident => $body:expr) => {
                unrolled!($index in [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15] under VECTORS => $body)
            };
        }
        let zero = splat(simd, 0.0);
        let mut held = [zero; 16];
        macro_rules! put {
            ($target:expr) => {{
                let target: *mut f32 = $target;
                over!(index => store(held[index], target.add(index * LANES)))
            }};
        }
        let mut at = 0;
        while at < self.count {
            let count = (self.count - at).min(VECTORS * LANES);
            let banks = [self.registers, self.registers.add(at), self.source.wrapping_add(at).cast_mut()];
            let address = |register: Register| banks[register.bank as usize].add(register.start as usize);
            let pairs = self.pairs.map(|pairs| pairs.as_ptr().add(at / PAIR));
            let memory = |port: Port| *self.memory.get_unchecked(port.number as usize);
            macro_rules! each {
                (|$x:ident $(, $name:ident)*| $result:expr) => {{
                    $(let $name = address($name);)*
                    over!(index => {
                        let $x = held[index];
                        $(let $name = load(simd, $name.add(index * LANES));)*
                        held[index] = $result
                    })
                }};
            }
            macro_rules! load_port {
                ($port:ident, $element:ty) => {{
                    let register = $port.register;
                    let Some(pairs) = pairs else {
                        each!(|_x, register| register);
                        continue;
                    };
                    let start = memory($port).cast::<$element>().add(self.first);
                    over!(index => held[index] = load(simd, start.add(*pairs.add(index / 2) + index % 2 * LANES)));
                    if self.fetches {
                        let later = start.wrapping_add(*pairs).cast::<u8>().wrapping_add(LOOK_AHEAD);
                        over!(line => if line < VECTORS * size_of::<$element>() / 4 { prefetch(later.wrapping_add(64 * line)) });
                    }
                }};
            }
            macro_rules! store_port {
                ($port:ident, $element:ty, |$index:ident| [$($line:expr),*]) => {{
                    let Some(pairs) = pairs.filter(|_| $port.is_dense) else {
                        put!(address($port.register));
                        continue;
                    };
                    let start = memory($port).cast::<$element>().add(self.first);
                    let streams = $port.streams && self.is_aligned;
                    over!(pair $index => if $index * LANES + PAIR <= count {
                        let mut line = start.add(*pairs.add($index / 2)).cast::<f32>();
                        $(
                            if streams { stream($line, line) } else { store($line, line) }
                            line = line.add(LANES);
                        )*
                        let _ = line;
                    });
                    if count % PAIR != 0 {
                        let count = std::hint::black_box(count);
                        put!(self.registers);
                        let (done, target) = (count / PAIR * PAIR, start.add(*pairs.add(count / PAIR)));
                        for index in starts(count - done) {
                            let values = load(simd, self.registers.add(done + index));
                            store_first(values, target.add(index), count - done - index);
                        }
                    }
                }};
            }
            // Lanes past the block's end hold nothing of use, so they may be changed for a reduction.
            macro_rules! pad {
                (|$index:ident| $nothing:expr) => {
                    if count < VECTORS * LANES {
                        // Or the compiler would make the masks in every turn, in case they are needed.
                        let count = std::hint::black_box(count);
                        over!($index => {
                            held[$index] = first_lanes(simd, count.saturating_sub($index * LANES)).select(held[$index], $nothing)
                        });
                    }
                };
            }
            for code in codes {
                match *code {
                    Code::Get(y) => each!(|_x, y| y),
                    Code::Put(register) => put!(address(register)),
                    Code::LoadF32(port) => load_port!(port, f32),
                    Code::LoadBf16(port) => load_port!(port, Bf16),
                    Code::StoreF32(port) => store_port!(port, f32, |index| [held[index], held[index + 1]]),
                    Code::StoreBf16(port) => {
                        if is_avx512(simd) && self.has_bf16 {
                            over!(pair index => [held[index], held[index + 1]] = Bf16::round_pair(held[index], held[index + 1]));
                        } else {
                            each!(|x| Vector::from_bits(Bf16::round(x) << 16));
                        }
                        store_port!(port, Bf16, |index| [Bf16::join(held[index], held[index + 1])])
                    }
                    Code::Negate => each!(|x| -x),
                    Code::Sqrt => each!(|x| x.sqrt()),
                    Code::Relu => each!(|x| x.simd_lt(zero).select(zero, x)),
                    Code::Add(y) => each!(|x, y| x + y),
                    Code::Subtract(y) => each!(|x, y| x - y),
                    Code::SubtractFrom(y) => each!(|x, y| y - x),
                    Code::Multiply(y) => each!(|x, y| x * y),
                    Code::Divide(y) => each!(|x, y| x / y),
                    Code::DivideInto(y) => each!(|x, y| y / x),
                    Code::Maximum(y) => each!(|x, y| maths::maximum(x, y)),
                    Code::Minimum(y) => each!(|x, y| maths::minimum(x, y)),
                    Code::Masked(y) => each!(|x, y| y.simd_le(zero).select(zero, x)),
                    Code::Mask(y) => each!(|x, y| x.simd_le(zero).select(zero, y)),
                    Code::MultiplyAdd(a, b) => each!(|x, a, b| x.mul_add(a, b)),
                    Code::AddProduct(a, b) => each!(|x, a, b| a.mul_add(b, x)),
                    Code::Call(function, [a, b, c]) => {
                        let operands = [address(a).cast_const(), address(b), address(c)];
                        functions::apply(self.level, function, operands, self.registers, count);
                        over!(index => held[index] = load(simd, self.registers.add(index * LANES)));
                    }
                    Code::Sum(register) => {
                        pad!(|index| zero);
                        let totals = address(register);
                        over!(index => {
                            let total = totals.add(index * LANES);
                            store(load(simd, total) + held[index], total)
                        });
                    }
                    Code::Largest(register) => {
                        pad!(|index| splat(simd, f32::NEG_INFINITY));
                        let totals = address(register);
                        over!(index => {
                            let total = totals.add(index * LANES);
                            store(maths::maximum(load(simd, total), held[index]), total)
                        });
                    }
                    Code::Variance(register) => {
                        let totals = address(register);
                        pad!(|index| load(simd, totals.add(2 * REGISTER + index * LANES)));
                        over!(index => {
                            let (total, squares) = (totals.add(index * LANES), totals.add(REGISTER + index * LANES));
                            let term = held[index] - load(simd, total.add(2 * REGISTER));
                            store(load(simd, total) + term, total);
                            store(term.mul_add(term, load(simd, squares)), squares)
                        });
                    }
                }
            }
            at += VECTORS * LANES;
        }
    }
}
