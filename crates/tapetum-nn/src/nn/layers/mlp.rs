//! The two-layer perceptron of transformers and ConvNeXt.

use tapetum_tensor::Tensor;

use super::Linear;
use crate::nn::{Mode, Module, Named, Parameter};

/// Widens each position's features, applies a GELU, and narrows them again. The weights are timm's: `fc1`
/// and `fc2`. The features are the last axis unless told otherwise.
#[derive(Clone, Debug, Module)]
pub struct Mlp {
    #[module(flatten)]
    widen: Named<Linear>,
    #[module(flatten)]
    narrow: Named<Linear>,
    over_channels: bool,
}

impl Mlp {
    /// From `width` features to `hidden` and back.
    #[track_caller]
    pub fn new(width: usize, hidden: usize) -> Self {
        Self::with_names(width, hidden, ["fc1", "fc2"])
    }

    #[track_caller]
    pub(crate) fn with_names(width: usize, hidden: usize, [widen, narrow]: [&str; 2]) -> Self {
        Self {
            widen: Named::new(widen, Linear::transformer(width, hidden)),
            narrow: Named::new(narrow, Linear::transformer(hidden, width)),
            over_channels: false,
        }
    }

    /// Takes the channels of an image as the features.
    pub fn over_channels(self) -> Self {
        Self { over_channels: true, ..self }
    }

    /// Gives the weights the shape of 1×1 convolutions, in which some models publish them.
    pub(crate) fn with_kernels(mut self) -> Self {
        for layer in [&mut self.widen, &mut self.narrow] {
            layer.weight = Parameter::new(layer.kernel().detach());
        }
        self.over_channels()
    }

    #[track_caller]
    fn apply(&self, layer: &Linear, input: &Tensor, mode: Mode) -> Tensor {
        if self.over_channels { layer.forward_channels(input) } else { layer.forward(input, mode) }
    }
}

impl Module for Mlp {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        self.apply(&self.narrow, &self.apply(&self.widen, input, mode).gelu(), mode)
    }
}
