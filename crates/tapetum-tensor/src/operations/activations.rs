//! Activations that are a few element-wise operations.

use std::f32::consts::FRAC_1_SQRT_2;

use crate::Tensor;

impl Tensor {
    /// The Gaussian error linear unit, in its exact form.
    pub fn gelu(&self) -> Self {
        self * ((self * FRAC_1_SQRT_2).erf() * 0.5 + 0.5)
    }

    /// Each element times its sigmoid.
    pub fn silu(&self) -> Self {
        self * self.sigmoid()
    }

    /// Probabilities along `axis`.
    #[track_caller]
    pub fn softmax(&self, axis: isize) -> Self {
        let powers = self.below_maximum(axis).exp();
        &powers / powers.sum_keep(&[axis])
    }

    /// The logarithm of [`softmax`](Self::softmax), without its underflow.
    #[track_caller]
    pub fn log_softmax(&self, axis: isize) -> Self {
        let shifted = self.below_maximum(axis);
        &shifted - shifted.exp().sum_keep(&[axis]).log()
    }

    /// A shift that softmax ignores, and that keeps `exp` finite.
    #[track_caller]
    fn below_maximum(&self, axis: isize) -> Self {
        self - self.detach().max_keep(&[axis])
    }
}
