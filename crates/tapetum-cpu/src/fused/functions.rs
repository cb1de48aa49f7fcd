//! The element-wise functions that are too long or too rare to unroll, as loops over registers.

use fearless_simd::Level;
use tapetum_graph::{Binary, DataType, LARGEST_INTEGER, Unary};

use crate::simd::*;

#[derive(Clone, Copy, Debug)]
pub enum Function {
    Cast(DataType),
    Unary(Unary),
    Binary(Binary),
    Select,
    /// Also writes the slope to its second operand.
    GeluAndSlope,
}

/// Computes `count` elements, and the rest of the last vector.
#[inline(never)]
pub unsafe fn apply(level: Level, function: Function, operands: [*const f32; 3], to: *mut f32, count: usize) {
    vectorized!(level, simd => apply_on(simd, function, operands, to, count));
}

#[inline(always)]
unsafe fn apply_on<S: Simd>(
    simd: S,
    function: Function,
    operands: [*const f32; 3],
    to: *mut f32,
    count: usize,
) {
    let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
    macro_rules! each {
        (|$($name:ident),*| $result:expr) => {{
            let [$($name,)* ..] = operands;
            for index in starts(count) {
                $(let $name = load(simd, $name.add(index));)*
                store($result, to.add(index));
            }
        }};
    }
    // For the functions that networks apply only to a few numbers.
    let one_by_one = |function: fn(f32, f32) -> f32| {
        (0..count)
            .for_each(|index| *to.add(index) = function(*operands[0].add(index), *operands[1].add(index)));
    };
    // Two short loops overlap their turns better than a long one.
    macro_rules! gelu {
        (|$index:pat_param, $both:pat_param| $result:expr) => {{
            each!(|x| maths::bell(x));
            for index in starts(count) {
                let $index = index;
                let $both = maths::gelu(load(simd, operands[0].add(index)), load(simd, to.add(index)));
                store($result, to.add(index));
            }
        }};
    }
    match function {
        Function::Unary(Unary::Gelu) => gelu!(|_, [value, _]| value),
        Function::Unary(Unary::GeluSlope) => gelu!(|_, [_, slope]| slope),
        Function::GeluAndSlope => gelu!(|index, [value, slope]| {
            store(slope, operands[1].add(index).cast_mut());
            value
        }),
        Function::Select => each!(|condition, yes, no| condition.simd_eq(zero).select(no, yes)),
        Function::Cast(DataType::Float) => each!(|x| x),
        Function::Cast(DataType::Integer) => {
            each!(|x| truncated(x, -LARGEST_INTEGER as f32, LARGEST_INTEGER as f32))
        }
        Function::Cast(DataType::Byte) => each!(|x| truncated(x, 0.0, 255.0)),
        Function::Cast(DataType::Bool) => each!(|x| x.simd_eq(zero).select(zero, one)),
        Function::Unary(Unary::Abs) => each!(|x| x.abs()),
        Function::Unary(Unary::Floor) => each!(|x| x.floor()),
        Function::Unary(Unary::Exp) => each!(|x| maths::exp(x)),
        Function::Unary(Unary::Tanh) => each!(|x| maths::tanh(x)),
        Function::Unary(Unary::Sigmoid) => each!(|x| maths::sigmoid(x)),
        Function::Unary(Unary::Erf) => each!(|x| maths::erf(x)),
        Function::Binary(Binary::Less) => each!(|x, y| x.simd_lt(y).select(one, zero)),
        Function::Binary(Binary::LessEqual) => each!(|x, y| x.simd_le(y).select(one, zero)),
        Function::Binary(Binary::Equal) => each!(|x, y| x.simd_eq(y).select(one, zero)),
        Function::Unary(Unary::Log) => one_by_one(|x, _| x.ln()),
        Function::Unary(Unary::Cos) => one_by_one(|x, _| x.cos()),
        Function::Unary(Unary::Sin) => one_by_one(|x, _| x.sin()),
        Function::Binary(Binary::Power) => one_by_one(f32::powf),
        Function::Unary(_) | Function::Binary(_) => unreachable!("{function:?} has a code of its own"),
    }
}

#[inline(always)]
fn truncated<S: Simd>(x: Vector<S>, low: f32, high: f32) -> Vector<S> {
    // Adding zero turns -0 into 0, the only zero that integers have.
    x.is_nan().select(splat(x.token(), 0.0), x).clamp(low, high).trunc() + 0.0
}
