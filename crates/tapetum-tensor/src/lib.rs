//! Lazy tensors with gradients.
//!
//! An operation checks shapes at once, records a node and computes nothing. Reading a value runs
//! all that it depends on as one fused plan.
//!
//! ```
//! use tapetum_tensor::Tensor;
//!
//! let weight = Tensor::new(&[1.0, -2.0, 3.0], &[3]).requires_gradient();
//! let loss = (&weight * &weight).sum();
//! let gradients = loss.backward();
//! assert_eq!(gradients.get(&weight).unwrap().to_vec()?, [2.0, -4.0, 6.0]);
//! assert_eq!(loss.item()?, 14.0);
//! # Ok::<(), tapetum_tensor::Error>(())
//! ```
#![forbid(unsafe_code)]

mod autograd;
pub mod check;
mod device;
mod lazy;
mod operations;
mod read;
mod scoped;
mod tensor;

pub use autograd::{Gradients, no_grad};
pub use device::Device;
#[cfg(feature = "cuda")]
pub use device::ring::GpuRing;
pub use lazy::Trace;
pub use operations::{RandomState, RunningStatistics, set_seed};
pub use tapetum_cpu::{CpuOptions, InstructionSet, Profile, ProfileRow};
#[cfg(feature = "cuda")]
pub use tapetum_cuda::{self as cuda, CudaOptions};
pub use tapetum_graph::{self as graph, DataType, Error, Precision, Window};
pub use tensor::Tensor;
