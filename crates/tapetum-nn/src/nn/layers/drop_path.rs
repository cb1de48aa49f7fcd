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

    fn settings(&self) -> f32 {
        self.probability
    }
}

impl Module for DropPath {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        if mode == Mode::Eval || self.probability == 0.0 {
            return input.clone();
        }
        let mut shape = vec![1; input.rank()];
        shape[0] = input.size(0);
        input * Tensor::ones(&shape).dropout(self.probability)
    }
}
