//! The library and the binary, used as their users do. One test binary saves linking several.

mod callbacks;
mod checkpoints;
mod classifier;
#[cfg(feature = "cli")]
mod command_line;
mod heat_maps;
mod interpret;
mod learner;
#[cfg(feature = "cuda")]
mod nvidia;
mod onnx;
#[cfg(feature = "png")]
mod pictures;
mod predict_options;
mod references;
#[cfg(feature = "report")]
mod report;
mod support;
