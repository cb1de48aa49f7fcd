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
mod catalogue;
mod config;
mod convnext;
mod head;
mod hub;
mod listing;
mod mobile;
mod pretrained;
mod regularization;
mod resnet;
mod small;
mod vit;

pub use architecture::Architecture;
pub use convnext::{ConvNeXt, ConvNeXtLayout};
pub use head::{BodyAndHead, fastai_head, linear_head};
pub use hub::{Download, Hub};
pub use listing::Listing;
pub use mobile::{EfficientNet, EfficientNetLayout, MobileNetV3, MobileNetV3Layout};
pub use pretrained::Pretrained;
pub use regularization::Regularization;
pub use resnet::{ResNet, ResNetBlock, ResNetLayout};
pub use small::{SimpleCnn, medium_resnet, small_resnet};
pub use vit::{VisionTransformer, VitDialect, VitLayout};

pub use crate::file::FORMAT_VERSION;
pub use crate::stored::StoredModel;
