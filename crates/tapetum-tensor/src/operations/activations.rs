//! Activations that are a few element-wise operations.

use tapetum_graph::Unary;

use crate::Tensor;

impl Tensor {
    /// The Gaussian error linear unit, in its exact form.
    pub fn gelu(&self) -> Self {
        self.activated(self.detach().unary(Unary::Gelu), || self.detach().unary(Unary::GeluSlope))
    }

    /// Each element times its sigmoid.
    pub fn silu(&self) -> Self {
        let gate = self.detach().sigmoid();
        self.activated(self.detach() * &gate, || (self.detach() * (1.0 - &gate) + 1.0) * &gate)
    }

    /// Makes `output` a function of this tensor. Its slope is computed in the same pass, and is all that the gradient keeps.
    fn activated(&self, output: Self, slope: impl FnOnce() -> Self) -> Self {
        let Some(slope) = self.records_gradient().then(slope) else { return output };
        output.lead(&slope);
        output.with_gradient([self], move |gradient| [gradient * slope])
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
