//! MobileNetV3's piecewise activations. Each keeps only its input for the backward pass.

use crate::Tensor;

impl Tensor {
    /// A straight line from 0 at -3 to 1 at 3, and flat beyond.
    pub fn hard_sigmoid(&self) -> Self {
        let input = self.detach();
        ramp(&input).with_gradient([self], move |gradient| {
            [input.abs().less(3.0).select(gradient * (1.0 / 6.0), 0.0)]
        })
    }

    /// Each element times its [`hard_sigmoid`](Self::hard_sigmoid).
    pub fn hard_swish(&self) -> Self {
        let input = self.detach();
        (&input * ramp(&input)).with_gradient([self], move |gradient| {
            let slope = input.abs().less(3.0).select(&input * (1.0 / 3.0) + 0.5, input.greater(0.0));
            [gradient * slope]
        })
    }
}

fn ramp(input: &Tensor) -> Tensor {
    (input * (1.0 / 6.0) + 0.5).relu().minimum(1.0)
}
