//! Layers that have no weights.

use std::fmt;
use std::sync::Arc;

use tapetum_tensor::Tensor;

use crate::nn::{Mode, Module};

macro_rules! function_layers {
    ($($(#[$doc:meta])* $layer:ident => |$input:ident| $output:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Module)]
        pub struct $layer;

        impl Module for $layer {
            #[track_caller]
            fn forward(&self, $input: &Tensor, _: Mode) -> Tensor {
                $output
            }
        }
    )*};
}

function_layers! {
    /// [`Tensor::relu`] as a layer.
    Relu => |input| input.relu();
    /// [`Tensor::gelu`] as a layer.
    Gelu => |input| input.gelu();
    /// [`Tensor::silu`] as a layer.
    Silu => |input| input.silu();
    /// [`Tensor::sigmoid`] as a layer.
    Sigmoid => |input| input.sigmoid();
    /// [`Tensor::hard_sigmoid`] as a layer.
    HardSigmoid => |input| input.hard_sigmoid();
    /// [`Tensor::hard_swish`] as a layer.
    HardSwish => |input| input.hard_swish();
    /// Makes each item of the batch one vector.
    Flatten => |input| input.flatten(1);
}

/// Gives each item of the batch another shape.
#[derive(Clone, Debug, Module)]
#[module(settings = Self::settings)]
pub struct Reshape {
    shape: Vec<usize>,
}

impl Reshape {
    /// `shape` leaves out the batch: `&[1, 28, 28]` makes images of rows of 784.
    pub fn new(shape: &[usize]) -> Self {
        Self { shape: shape.to_vec() }
    }

    fn settings(&self) -> String {
        format!("{:?}", self.shape)
    }
}

impl Module for Reshape {
    #[track_caller]
    fn forward(&self, input: &Tensor, _: Mode) -> Tensor {
        input.reshape(&[&[input.size(0)], &self.shape[..]].concat())
    }
}

/// In training, zeroes elements at random and scales the rest so that the mean stays.
#[derive(Clone, Copy, Debug, Module)]
#[module(settings = Self::settings)]
pub struct Dropout {
    /// The chance that an element is zeroed.
    pub probability: f32,
}

impl Dropout {
    /// Zeroes each element with `probability`.
    pub fn new(probability: f32) -> Self {
        Self { probability }
    }

    fn settings(&self) -> f32 {
        self.probability
    }
}

impl Module for Dropout {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        input.dropout(if mode == Mode::Train { self.probability } else { 0.0 })
    }
}

/// A closure as a layer. Tensors that it captures are constants, which do not train.
#[derive(Clone, Module)]
pub struct Lambda {
    #[module(skip)]
    function: Arc<dyn Fn(&Tensor) -> Tensor + Send + Sync>,
}

impl Lambda {
    /// A layer that calls `function` in both modes.
    pub fn new(function: impl Fn(&Tensor) -> Tensor + Send + Sync + 'static) -> Self {
        Self { function: Arc::new(function) }
    }
}

impl fmt::Debug for Lambda {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Module for Lambda {
    fn forward(&self, input: &Tensor, _: Mode) -> Tensor {
        (self.function)(input)
    }
}
