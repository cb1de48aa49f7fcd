//! Gradient clipping.

use crate::error::require;
use crate::optim::clip_gradient_norm;
use crate::train::{Callback, Training};
use crate::{Gradients, Result};

/// Scales each step's gradients down, if need be, until their norm is at most this.
#[derive(Clone, Copy, Debug)]
pub struct ClipGradients(pub f64);

impl Callback for ClipGradients {
    fn before_fit(&mut self, _: &mut Training) -> Result<()> {
        require(self.0 > 0.0, || format!("gradients cannot be clipped to {}; give a norm above 0", self.0))
    }

    fn before_step(&mut self, _: &mut Training, gradients: &mut Gradients) -> Result<()> {
        *gradients = clip_gradient_norm(std::mem::take(gradients), self.0);
        Ok(())
    }
}
