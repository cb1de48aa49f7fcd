//! Optimizers. Each is handed the model at every step, so it can never be bound to an old one.

mod adam;
mod average;
mod clip;
mod optimizer;
mod sgd;
mod state;
mod step;

pub use adam::{Adam, AdamW, AdaptiveMoments};
pub use average::WeightAverage;
pub use clip::{clip_gradient_norm, gradient_norm};
pub use optimizer::{Optimizer, Update};
pub use sgd::Sgd;
pub use state::State;
