//! The flags that several commands share.

pub mod command;
mod data;
mod device;
mod run;
pub mod values;

pub use data::{SourceFlags, TrainingDataFlags};
pub use device::{DeviceFlags, ProfileFlag};
pub use run::RunFlags;
