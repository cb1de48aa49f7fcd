//! Layers that run one after another.

use std::ops::{Deref, DerefMut};
use std::panic::Location;

use tapetum_tensor::Tensor;

use crate::nn::{Mode, Module, Parameters, boxed};

/// Layers of any types that run one after another, named by their positions. It dereferences to
/// the list of them.
///
/// It is one parameter group. To freeze a body under a head, or to give each its own rate, join them
/// in a [`BodyAndHead`](crate::models::BodyAndHead).
///
/// If a layer panics, as on a wrong shape, a note names it and the line that made the sequence.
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
#[derive(Clone, Debug, Module)]
pub struct Sequential {
    #[module(flatten)]
    layers: Vec<Box<dyn Module>>,
    #[module(skip)]
    origin: &'static Location<'static>,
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
    #[track_caller]
    pub fn new() -> Self {
        Self { layers: Vec::new(), origin: Location::caller() }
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

impl Default for Sequential {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl Module for Sequential {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        let mut hidden = input.clone();
        for (position, layer) in self.layers.iter().enumerate() {
            let witness = Witness { sequence: self, position, input: &hidden };
            let output = layer.forward(&hidden, mode);
            std::mem::forget(witness);
            hidden = output;
        }
        hidden
    }
}

/// Is dropped only by a panic, whose own line is not the user's when a learner runs the model.
struct Witness<'a> {
    sequence: &'a Sequential,
    position: usize,
    input: &'a Tensor,
}

impl Drop for Witness<'_> {
    fn drop(&mut self) {
        let Self { sequence, position, input } = *self;
        let (label, shape) = (sequence[position].label().unwrap_or_default(), input.shape());
        eprintln!(
            "note: {shape:?} went into layer {position}, {label}, of the sequence made at {}",
            sequence.origin
        );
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
    #[track_caller]
    fn from_iter<I: IntoIterator<Item = T>>(layers: I) -> Self {
        layers.into_iter().fold(Self::new(), Self::then)
    }
}
