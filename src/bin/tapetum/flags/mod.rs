//! The flags that several commands share.

pub mod command;
mod data;
mod device;
mod run;
pub mod values;

pub use data::{SourceFlags, TrainingDataFlags};
pub use device::{DeviceFlags, DeviceName, ProfileFlag, check_progress};
pub use run::{RunFlags, usual_folder};
