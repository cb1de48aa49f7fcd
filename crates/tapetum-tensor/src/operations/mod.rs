//! The public operations of [`Tensor`](crate::Tensor), by family.

mod activations;
mod arithmetic;
mod attention;
mod hard_activations;
mod images;
mod normalization;
mod random;
mod reductions;
mod views;

pub use normalization::RunningStatistics;
pub use random::{RandomState, set_seed};
