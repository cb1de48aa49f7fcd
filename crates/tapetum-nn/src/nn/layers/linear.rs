//! The fully connected layer.

use std::ops::Range;

use tapetum_tensor::{Tensor, Window};

use super::convolution::add_bias;
use crate::nn::{Init, Mode, Module, Parameter};

/// Maps the last axis from `inputs` to `outputs` values.
#[derive(Clone, Debug, Module)]
#[module(settings = Self::settings)]
pub struct Linear {
    /// `[outputs, inputs]`.
    pub weight: Parameter,
    /// `[outputs]`.
    pub bias: Option<Parameter>,
}

impl Linear {
    /// A layer with a bias.
    #[track_caller]
    pub fn new(inputs: usize, outputs: usize) -> Self {
        Self::with_weight(&[outputs, inputs], outputs)
    }

    /// A weight of any shape and its bias, as PyTorch starts them.
    #[track_caller]
    pub(super) fn with_weight(shape: &[usize], outputs: usize) -> Self {
        let weight = Parameter::new(Init::PyTorch.tensor(shape));
        Self { weight, bias: Some(Parameter::bias(Init::bias_for(shape).tensor(&[outputs]))) }
    }

    /// A layer as transformers and ConvNeXt start theirs.
    #[track_caller]
    pub(crate) fn transformer(inputs: usize, outputs: usize) -> Self {
        Self::new(inputs, outputs).init(Init::TRANSFORMER).init_bias(Init::Constant(0.0))
    }

    weight_options!();

    /// The number of values that it takes.
    pub fn inputs(&self) -> usize {
        self.weight.size(1)
    }

    /// The number of values that it gives.
    pub fn outputs(&self) -> usize {
        self.weight.size(0)
    }

    /// The weight as that of a 1×1 convolution.
    pub(super) fn kernel(&self) -> Tensor {
        self.weight.reshape(&[self.outputs(), self.inputs(), 1, 1])
    }

    /// Maps the channels of images, which stay where they are in memory.
    #[track_caller]
    pub(super) fn forward_channels(&self, images: &Tensor) -> Tensor {
        add_bias(images.conv2d(&self.kernel(), Window::new(1), 1), &self.bias)
    }

    /// Computes only some `outputs`.
    #[track_caller]
    pub(super) fn forward_part(&self, input: &Tensor, outputs: Range<usize>) -> Tensor {
        let product = input.matmul(&self.weight.slice(0, outputs.clone()).transpose(0, 1));
        self.bias.iter().fold(product, |product, bias| product + bias.slice(0, outputs.clone()))
    }

    #[track_caller]
    fn biased(&self, product: Tensor) -> Tensor {
        match &self.bias {
            Some(bias) => product + bias,
            None => product,
        }
    }

    fn settings(&self) -> String {
        format!("{} → {}{}", self.inputs(), self.outputs(), describe_bias(&self.bias))
    }
}

pub(super) fn describe_bias(bias: &Option<Parameter>) -> &'static str {
    if bias.is_some() { "" } else { ", no bias" }
}

impl Module for Linear {
    #[track_caller]
    fn forward(&self, input: &Tensor, _: Mode) -> Tensor {
        self.biased(input.matmul(&self.weight.transpose(0, 1)))
    }
}
