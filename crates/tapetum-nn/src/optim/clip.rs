//! Gradient clipping.

use tapetum_tensor::{Gradients, Tensor};

/// The Euclidean norm of all gradients, taken as one vector.
pub fn gradient_norm(gradients: &Gradients) -> Tensor {
    let squares = gradients.iter().map(|gradient| gradient.square().sum());
    squares.reduce(|sum, square| sum + square).unwrap_or(Tensor::from(0.0)).sqrt()
}

/// Scales the gradients down, if need be, until their [norm](gradient_norm) is at most `limit`:
/// PyTorch's `clip_grad_norm_`. Nothing is read, so the step stays one plan.
#[track_caller]
pub fn clip_gradient_norm(gradients: Gradients, limit: f64) -> Gradients {
    assert!(limit > 0.0, "the limit of the gradients' norm must be above 0, not {limit}");
    let scale = (limit as f32 / (gradient_norm(&gradients) + 1e-6)).minimum(1.0);
    gradients.map(|gradient| gradient * &scale)
}
