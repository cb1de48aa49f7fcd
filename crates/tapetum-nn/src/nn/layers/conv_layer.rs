//! The block that most networks are built of.

use tapetum_tensor::Tensor;

use super::{BatchNorm, Conv2d, Relu};
use crate::nn::{Init, Mode, Module, Parameter};

/// A convolution that keeps the image's size, a batch norm and a ReLU, started as fastai's are.
///
/// ```
/// # use tapetum_nn::nn::ConvLayer;
/// assert_eq!(ConvLayer::new(1, 8, 3).stride(2).to_string(), "\
/// ConvLayer
///   convolution: Conv2d(1 → 8, 3×3, stride 2, padding 1, no bias)
///   norm: BatchNorm(8)
///   activation: Relu");
/// ```
#[derive(Clone, Debug, Module)]
pub struct ConvLayer {
    /// Runs first.
    pub convolution: Conv2d,
    /// Runs second.
    pub norm: Option<BatchNorm>,
    /// Runs last.
    pub activation: Option<Relu>,
}

impl ConvLayer {
    /// All three parts, with a square kernel and stride 1.
    #[track_caller]
    pub fn new(inputs: usize, outputs: usize, kernel: usize) -> Self {
        let convolution = Conv2d::new(inputs, outputs, kernel).padding((kernel - 1) / 2);
        Self {
            convolution: convolution.no_bias().init(Init::KaimingUniform),
            norm: Some(BatchNorm::fastai(outputs)),
            activation: Some(Relu),
        }
    }

    /// Sets the convolution's stride.
    pub fn stride(self, stride: usize) -> Self {
        Self { convolution: self.convolution.stride(stride), ..self }
    }

    /// Leaves the norm out, and gives the convolution a bias in its place.
    pub fn no_norm(mut self) -> Self {
        let bias = Init::Normal(0.01).tensor(&[self.convolution.weight.size(0)]);
        self.convolution.bias = Some(Parameter::bias(bias));
        Self { norm: None, ..self }
    }

    /// Takes away the bias that [`no_norm`](Self::no_norm) gave.
    pub fn no_bias(self) -> Self {
        Self { convolution: self.convolution.no_bias(), ..self }
    }

    /// Leaves the ReLU out, and draws the weight as PyTorch does.
    pub fn no_activation(self) -> Self {
        Self { convolution: self.convolution.init(Init::PyTorch), activation: None, ..self }
    }
}

impl Module for ConvLayer {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        let hidden = self.convolution.forward(input, mode);
        self.activation.forward(&self.norm.forward(&hidden, mode), mode)
    }
}
