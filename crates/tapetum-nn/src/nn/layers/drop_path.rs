//! Stochastic depth (Huang et al., 2016).

use tapetum_tensor::Tensor;

use crate::nn::{Mode, Module};

/// In training, zeroes whole items of the batch at random and scales the rest so that the mean stays. At the
/// end of a residual branch, it makes those items skip the block.
#[derive(Clone, Copy, Debug, Default, Module)]
#[module(settings = Self::settings)]
pub struct DropPath {
    /// The chance that an item is zeroed.
    pub probability: f32,
}

impl DropPath {
    /// Zeroes each item with `probability`.
    pub fn new(probability: f32) -> Self {
        Self { probability }
    }

    /// Like `forward`, where the first axis holds `items` runs of equal length.
    #[track_caller]
    pub(crate) fn forward_runs(&self, input: &Tensor, items: usize, mode: Mode) -> Tensor {
        if mode == Mode::Eval || self.probability == 0.0 {
            return input.clone();
        }
        let mut shape = vec![1; input.rank()];
        shape[0] = input.size(0);
        let scales = Tensor::ones(&[items, 1]).dropout(self.probability);
        input * scales.expand(&[items, shape[0] / items]).reshape(&shape)
    }

    fn settings(&self) -> f32 {
        self.probability
    }
}

impl Module for DropPath {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        self.forward_runs(input, input.size(0), mode)
    }
}
