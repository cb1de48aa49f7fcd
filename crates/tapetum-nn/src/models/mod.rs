//! Ready architectures, their pretrained weights, and the model file.
//!
//! ```no_run
//! # extern crate tapetum_nn as tapetum;
//! use tapetum::models::Pretrained;
//! use tapetum::nn::{Freeze, Module};
//!
//! let pretrained = Pretrained::load("resnet34")?;
//! let mut model = pretrained.classifier(37);
//! model.freeze(Freeze::NormsAdapt);
//! println!("normalise by {:?} and {:?}", pretrained.mean, pretrained.deviation);
//! # Ok::<(), tapetum::nn::Error>(())
//! ```

mod architecture;
mod config;
mod head;
mod hub;
mod pretrained;
mod resnet;
mod small;

pub use architecture::Architecture;
pub use head::{BodyAndHead, fastai_head, linear_head};
pub use hub::{Download, Hub};
pub use pretrained::Pretrained;
pub use resnet::{ResNet, ResNetBlock, ResNetLayout};
pub use small::{SimpleCnn, small_resnet};

pub use crate::file::FORMAT_VERSION;
pub use crate::stored::StoredModel;
