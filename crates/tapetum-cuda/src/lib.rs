//! Runs Tapetum's graphs on NVIDIA GPUs.
//!
//! Convolutions go to cuDNN, products to cuBLASLt, and all else to kernels that are generated from the
//! planner's programs and compiled by NVRTC. The libraries are opened at run time, so the build needs no
//! toolkit. [`Survey`] says what was found, and [`Cuda`] is the back end.
//!
//! # Safety
//!
//! [`Cuda`] is safe: it checks every shape rule and the length of every input before a kernel sees an
//! address. All work on a value, and its release, is ordered on one stream.

mod backend;
mod buffer;
mod compiler;
mod cublas;
mod cudnn;
mod driver;
mod executable;
mod handle;
mod kernel;
mod layout;
mod lower;
mod nccl;
mod options;
mod queue;
mod routine;
mod search;
mod survey;

pub use backend::Cuda;
pub use executable::LaunchTime;
pub use nccl::{Ring, RingId, RingSum};
pub use options::{Avoid, CudaOptions};
pub use survey::{Gpu, Library, Survey};
