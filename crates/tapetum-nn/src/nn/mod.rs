//! Modules, layers and losses.
//!
//! A model is a struct that derives [`Module`](macro@Module) and has a `forward`:
//!
//! ```
//! # extern crate tapetum_nn as tapetum;
//! use tapetum::nn::{ConvLayer, Mode, Module};
//! # use tapetum_tensor::Tensor;
//!
//! #[derive(Clone, Module)]
//! struct Residual {
//!     first: ConvLayer,
//!     second: ConvLayer,
//! }
//!
//! impl Module for Residual {
//!     fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
//!         input + self.second.forward(&self.first.forward(input, mode), mode)
//!     }
//! }
//!
//! let block = Residual { first: ConvLayer::new(8, 8, 3), second: ConvLayer::new(8, 8, 3) };
//! assert_eq!(block.forward(&Tensor::zeros(&[2, 8, 5, 5]), Mode::Eval).shape(), [2, 8, 5, 5]);
//! assert_eq!(block.parameters()[0].0, "first.convolution.weight");
//! ```

mod containers;
mod display;
mod freeze;
mod groups;
mod init;
mod layers;
mod loss;
mod module;
mod named;
mod parameter;
mod summary;
pub(crate) mod tree;
mod weights;

pub use freeze::Freeze;
pub use groups::Groups;
pub use init::Init;
pub use layers::*;
pub use loss::{BinaryCrossEntropy, CrossEntropy, binary_cross_entropy, cross_entropy};
pub(crate) use module::boxed;
pub use module::{Mode, Module};
pub(crate) use named::Named;
pub use parameter::{Parameter, Statistic};
pub use summary::{Summary, SummaryRow};
pub use tapetum_derive::Module;
pub use tree::{Parameters, Parts, PartsMut};
pub use weights::Weights;

pub use crate::{Error, Result};
