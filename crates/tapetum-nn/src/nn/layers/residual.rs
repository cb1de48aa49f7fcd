//! The skip connection.

use tapetum_tensor::Tensor;

use crate::nn::{Mode, Module, boxed};

/// Adds a branch's output to its input: `x + branch(x)`.
#[derive(Clone, Debug, Module)]
pub struct Residual {
    /// Gives the shape that it takes.
    pub branch: Box<dyn Module>,
}

impl Residual {
    /// A skip connection around `branch`.
    pub fn new(branch: impl Module) -> Self {
        Self { branch: boxed(branch) }
    }
}

impl Module for Residual {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        let change = self.branch.forward(input, mode);
        let (taken, given) = (input.shape(), change.shape());
        assert!(taken == given, "a residual branch made {given:?} of {taken:?}; it must keep the shape");
        change + input
    }
}
