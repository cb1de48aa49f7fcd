//! Layers that run one after another.

use std::ops::{Deref, DerefMut};

use tapetum_tensor::Tensor;

use crate::nn::{Mode, Module, boxed};

/// Layers of any types that run one after another, named by their positions. It dereferences to
/// the list of them.
///
/// It is one parameter group. To freeze a body under a head, or to give each its own rate, join them
/// in a [`BodyAndHead`](crate::models::BodyAndHead).
///
/// ```
/// # use tapetum_nn::nn::{Linear, Relu, sequential};
/// let mut model = sequential![Linear::new(784, 64), Relu, Linear::new(64, 1000)];
/// model.pop();
/// model.push(Linear::new(64, 10));
/// assert_eq!(model.to_string(), "\
/// Sequential
///   0: Linear(784 → 64)
///   1: Relu
///   2: Linear(64 → 10)");
/// ```
#[derive(Clone, Debug, Default, Module)]
pub struct Sequential {
    #[module(flatten)]
    layers: Vec<Box<dyn Module>>,
}

/// A [`Sequential`] of the layers listed.
#[doc(hidden)]
#[macro_export]
macro_rules! __sequential {
    ($($layer:expr),* $(,)?) => {
        $crate::nn::Sequential::new()$(.then($layer))*
    };
}

#[doc(inline)]
pub use __sequential as sequential;

impl Sequential {
    /// No layers yet, which passes its input through.
    pub fn new() -> Self {
        Self::default()
    }

    /// The same layers with `layer` after them.
    pub fn then(mut self, layer: impl Module) -> Self {
        self.push(layer);
        self
    }

    /// Adds a last layer.
    pub fn push(&mut self, layer: impl Module) {
        self.layers.push(boxed(layer));
    }
}

impl Module for Sequential {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        self.layers.forward(input, mode)
    }
}

impl Deref for Sequential {
    type Target = Vec<Box<dyn Module>>;

    fn deref(&self) -> &Self::Target {
        &self.layers
    }
}

impl DerefMut for Sequential {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.layers
    }
}

impl<T: Module> FromIterator<T> for Sequential {
    fn from_iter<I: IntoIterator<Item = T>>(layers: I) -> Self {
        layers.into_iter().fold(Self::new(), Self::then)
    }
}
