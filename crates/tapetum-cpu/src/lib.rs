//! Runs Tapetum's graphs on the processor.

mod backend;
mod instruction_set;
mod pool;
mod profile;

pub use backend::{Cpu, CpuOptions};
pub use instruction_set::InstructionSet;
pub use profile::{Profile, ProfileRow};
