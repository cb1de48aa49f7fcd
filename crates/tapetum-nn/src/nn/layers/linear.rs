//! The fully connected layer.

use tapetum_tensor::Tensor;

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

    weight_options!();

    /// The number of values that it takes.
    pub fn inputs(&self) -> usize {
        self.weight.size(1)
    }

    /// The number of values that it gives.
    pub fn outputs(&self) -> usize {
        self.weight.size(0)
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
        let product = input.matmul(&self.weight.transpose(0, 1));
        match &self.bias {
            Some(bias) => product + bias,
            None => product,
        }
    }
}
