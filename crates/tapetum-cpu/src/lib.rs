//! Runs Tapetum's graphs on the processor.
//!
//! [`Cpu`] is the one door, and it is safe: it checks every shape rule and the length of every
//! input before a kernel sees a pointer.
//!
//! # Safety of the kernels
//!
//! Kernels are `unsafe fn`s under one contract. They are built from a step of a validated plan, and
//! run with a `Context` for that plan, in which each slot has its stated size
//! followed by `PADDING` readable bytes, and no slot that a step writes overlaps another that it
//! uses. They may read a whole vector past the end of a row but never let those lanes reach a
//! result, they write slots exactly, and no two tasks write the same element.
// Every line of a kernel is pointer arithmetic under that one contract.
#![allow(unsafe_op_in_unsafe_fn)]
// Counted loops over small arrays are what the compiler reliably unrolls into registers.
#![allow(clippy::needless_range_loop)]

mod ahead;
mod attention;
mod backend;
mod bands;
mod buffer;
mod context;
mod convolution;
mod executable;
mod fused;
mod indexing;
mod instruction_set;
mod max_pool;
mod memory;
mod pool;
mod product;
mod profile;
mod simd;

pub use backend::{Cpu, CpuOptions};
pub use instruction_set::InstructionSet;
pub use profile::{Profile, ProfileRow};
