//! Layers, losses, optimizers, pretrained models and model files.
//!
//! ```
//! # extern crate tapetum_nn as tapetum;
//! use tapetum::nn::{Linear, Mode, Module, Relu, cross_entropy, sequential};
//! use tapetum::optim::{Optimizer, Sgd};
//! # use tapetum_tensor::Tensor;
//!
//! let points = Tensor::new(&[0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0], &[4, 2]);
//! let labels = Tensor::from_integers(&[0, 1, 1, 0], &[4]);
//!
//! let mut model = sequential![Linear::new(2, 16), Relu, Linear::new(16, 2)];
//! let mut optimizer = Sgd::new(0.2).momentum(0.9);
//! for _ in 0..100 {
//!     let loss = cross_entropy(&model.forward(&points, Mode::Train), &labels);
//!     optimizer.step(&mut model, &loss.backward())?;
//! }
//! assert_eq!(model.forward(&points, Mode::Eval).argmax(1).to_integers()?, [0, 1, 1, 0]);
//! # Ok::<(), tapetum::nn::Error>(())
//! ```
#![forbid(unsafe_code)]

// The derive macro writes paths as users of `tapetum` see them.
extern crate self as tapetum;

mod error;
mod file;
pub mod models;
pub mod nn;
pub mod optim;
mod stored;

pub use error::{Error, Result};
pub use file::write_whole;
