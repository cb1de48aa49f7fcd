//! The element-wise functions, as loops over registers.

use tapetum_graph::{Binary, DataType, LARGEST_INTEGER, Unary};

use super::Function;
use crate::simd::*;

/// The elements of one turn of a loop. Registers have room for the last turn to run past a block.
pub const TURN: usize = 2 * LANES;

/// A register's start, and how far each turn moves in it: a scalar stays where it is.
pub type Stream = (*const f32, usize);

#[inline(always)]
pub unsafe fn apply<S: Simd>(
    simd: S,
    function: Function,
    operands: [Stream; 3],
    mut to: *mut f32,
    count: usize,
) {
    let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
    let end = to.add(count);
    macro_rules! each {
        (|$($name:ident),*| $result:expr) => {{
            let [$(mut $name,)* ..] = operands;
            while to < end {
                for half in [0, LANES] {
                    $(let $name = load(simd, $name.0.add(half));)*
                    store($result, to.add(half));
                }
                $($name.0 = $name.0.add($name.1);)*
                to = to.add(TURN);
            }
        }};
    }
    match function {
        Function::MultiplyAdd => each!(|x, y, z| x.mul_add(y, z)),
        Function::Select => each!(|condition, yes, no| condition.simd_eq(zero).select(no, yes)),
        Function::Cast(DataType::Float) => each!(|x| x),
        Function::Cast(DataType::Integer) => {
            each!(|x| truncated(x, -LARGEST_INTEGER as f32, LARGEST_INTEGER as f32))
        }
        Function::Cast(DataType::Byte) => each!(|x| truncated(x, 0.0, 255.0)),
        Function::Cast(DataType::Bool) => each!(|x| x.simd_eq(zero).select(zero, one)),
        Function::Unary(Unary::Negate) => each!(|x| -x),
        Function::Unary(Unary::Abs) => each!(|x| x.abs()),
        Function::Unary(Unary::Floor) => each!(|x| x.floor()),
        Function::Unary(Unary::Sqrt) => each!(|x| x.sqrt()),
        Function::Unary(Unary::Exp) => each!(|x| maths::exp(x)),
        Function::Unary(Unary::Tanh) => each!(|x| maths::tanh(x)),
        Function::Unary(Unary::Sigmoid) => each!(|x| maths::sigmoid(x)),
        Function::Unary(Unary::Erf) => each!(|x| maths::erf(x)),
        Function::Unary(Unary::Relu) => each!(|x| x.simd_lt(zero).select(zero, x)),
        Function::Binary(Binary::Add) => each!(|x, y| x + y),
        Function::Binary(Binary::Subtract) => each!(|x, y| x - y),
        Function::Binary(Binary::Multiply) => each!(|x, y| x * y),
        Function::Binary(Binary::Divide) => each!(|x, y| x / y),
        Function::Binary(Binary::Maximum) => each!(|x, y| maths::maximum(x, y)),
        Function::Binary(Binary::Minimum) => each!(|x, y| maths::minimum(x, y)),
        Function::Binary(Binary::Less) => each!(|x, y| x.simd_lt(y).select(one, zero)),
        Function::Binary(Binary::LessEqual) => each!(|x, y| x.simd_le(y).select(one, zero)),
        Function::Binary(Binary::Equal) => each!(|x, y| x.simd_eq(y).select(one, zero)),
        Function::Binary(Binary::ReluGradient) => each!(|x, y| y.simd_le(zero).select(zero, x)),
        Function::Unary(Unary::Log) => one_by_one(|x, _| x.ln(), [operands[0]; 2], to, count),
        Function::Unary(Unary::Cos) => one_by_one(|x, _| x.cos(), [operands[0]; 2], to, count),
        Function::Unary(Unary::Sin) => one_by_one(|x, _| x.sin(), [operands[0]; 2], to, count),
        Function::Binary(Binary::Power) => one_by_one(f32::powf, [operands[0], operands[1]], to, count),
    }
}

/// For the functions that networks apply only to a few numbers.
unsafe fn one_by_one(function: fn(f32, f32) -> f32, operands: [Stream; 2], to: *mut f32, count: usize) {
    for index in 0..count {
        let [x, y] = operands.map(|(start, step)| *start.add(if step == 0 { 0 } else { index }));
        *to.add(index) = function(x, y);
    }
}

#[inline(always)]
fn truncated<S: Simd>(x: Vector<S>, low: f32, high: f32) -> Vector<S> {
    // Adding zero turns -0 into 0, the only zero that integers have.
    x.is_nan().select(splat(x.token(), 0.0), x).clamp(low, high).trunc() + 0.0
}
