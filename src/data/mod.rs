//! From files or tensors to batches.
//!
//! A [`DataBlock`] turns image files into [`DataLoaders`] of 8-bit pixels, and an [`ImageLoader`] turns those
//! into normalised tensors. Data that is in tensors already goes through a [`TensorDataset`]. Both give
//! [`Batches`], which is all that a training loop needs.

mod batches;
mod image_loader;
mod normalization;
mod tensor_dataset;
mod tensor_loader;
mod training_data;
mod workers;

pub use batches::{Batches, LabelKind, SharedEpoch, TensorBatch, TensorEpoch};
pub use image_loader::ImageLoader;
pub use normalization::Normalization;
pub use tapetum_data::*;
pub use tensor_dataset::TensorDataset;
pub use tensor_loader::TensorLoader;
pub use training_data::TrainingData;
pub use workers::device_workers;
