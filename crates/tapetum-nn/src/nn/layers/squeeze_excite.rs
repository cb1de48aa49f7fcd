//! Squeeze-and-excitation (Hu et al., 2018).

use tapetum_tensor::Tensor;

use super::Conv2d;
use crate::nn::{Mode, Module};

/// Scales each channel of an image by a gate that is computed from the means of all channels.
///
/// ```
/// # use tapetum_nn::nn::{Mode, Module, SqueezeExcite};
/// # use tapetum_tensor::Tensor;
/// let gate = SqueezeExcite { activation: Tensor::silu, ..SqueezeExcite::new(32, 8) };
/// assert_eq!(gate.forward(&Tensor::zeros(&[4, 32, 7, 7]), Mode::Eval).shape(), [4, 32, 7, 7]);
/// ```
#[derive(Clone, Debug, Module)]
pub struct SqueezeExcite {
    /// From the means to a few values.
    #[module(rename = "conv_reduce")]
    pub reduce: Conv2d,
    /// Runs between the two.
    pub activation: fn(&Tensor) -> Tensor,
    /// Back to one value for each channel.
    #[module(rename = "conv_expand")]
    pub expand: Conv2d,
    /// Makes a scale of that value.
    pub gate: fn(&Tensor) -> Tensor,
}

impl SqueezeExcite {
    /// Through `reduced` values, with a ReLU and a sigmoid gate.
    #[track_caller]
    pub fn new(channels: usize, reduced: usize) -> Self {
        Self {
            reduce: Conv2d::new(channels, reduced, 1),
            activation: Tensor::relu,
            expand: Conv2d::new(reduced, channels, 1),
            gate: Tensor::sigmoid,
        }
    }
}

impl Module for SqueezeExcite {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        let reduced = (self.activation)(&self.reduce.forward(&input.mean_keep(&[2, 3]), mode));
        input * (self.gate)(&self.expand.forward(&reduced, mode))
    }
}
