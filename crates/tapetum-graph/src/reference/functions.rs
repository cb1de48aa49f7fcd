//! The functions of single numbers, and the reductions.

use std::f64::consts::{SQRT_2, TAU};

use crate::{Binary, DataType, LARGEST_INTEGER, Reduction, Unary};

/// The value of [`Cast`](crate::Operation::Cast) at one element. NaN becomes zero, or true.
pub fn cast(data_type: DataType, value: f64) -> f64 {
    match data_type {
        DataType::Float => value,
        DataType::Integer => (value as i32).clamp(-LARGEST_INTEGER, LARGEST_INTEGER).into(),
        DataType::Byte => (value as u8).into(),
        DataType::Bool => (value != 0.0).into(),
    }
}

/// The value of a unary function at one element.
pub fn unary(function: Unary, value: f64) -> f64 {
    match function {
        Unary::Negate => -value,
        Unary::Abs => value.abs(),
        Unary::Floor => value.floor(),
        Unary::Sqrt => value.sqrt(),
        Unary::Exp => value.exp(),
        Unary::Log => value.ln(),
        Unary::Cos => value.cos(),
        Unary::Sin => value.sin(),
        Unary::Tanh => value.tanh(),
        Unary::Sigmoid => 1.0 / (1.0 + (-value).exp()),
        Unary::Erf => libm::erf(value),
        Unary::Relu => binary(Binary::Maximum, value, 0.0),
        Unary::Gelu => value * normal_share(value),
        Unary::GeluSlope => normal_share(value) + value * (-0.5 * value * value).exp() / TAU.sqrt(),
    }
}

/// The share of the standard normal distribution that is below `value`.
fn normal_share(value: f64) -> f64 {
    0.5 * libm::erfc(-value / SQRT_2)
}

/// The value of a binary function at one pair of elements.
pub fn binary(function: Binary, left: f64, right: f64) -> f64 {
    match function {
        Binary::Add => left + right,
        Binary::Subtract => left - right,
        Binary::Multiply => left * right,
        Binary::Divide => left / right,
        Binary::Power => left.powf(right),
        Binary::Maximum | Binary::Minimum if left.is_nan() || right.is_nan() => f64::NAN,
        Binary::Maximum => left.max(right),
        Binary::Minimum => left.min(right),
        Binary::Less => (left < right).into(),
        Binary::LessEqual => (left <= right).into(),
        Binary::Equal => (left == right).into(),
        Binary::ReluGradient if right <= 0.0 => 0.0,
        Binary::ReluGradient => left,
    }
}

pub(super) fn reduce(reduction: Reduction, values: &[f64]) -> f64 {
    let (sum, count) = (values.iter().sum::<f64>(), values.len() as f64);
    match reduction {
        Reduction::Sum => sum,
        Reduction::Max => {
            values.iter().fold(f64::NEG_INFINITY, |max, &value| binary(Binary::Maximum, max, value))
        }
        Reduction::Variance => values.iter().map(|value| (value - sum / count).powi(2)).sum::<f64>() / count,
    }
}
