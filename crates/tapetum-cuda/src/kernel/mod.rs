//! Writes CUDA source for the planner's programs.
//!
//! Sizes, strides and addresses are arguments, not part of the text. The layers of a network therefore
//! share a few dozen kernels, and a short last batch compiles next to nothing.

mod iteration;
mod program;
mod reduction;
mod source;
mod writer;

pub use program::{Program, fused};
pub use source::scatter_add;

/// The threads of every block.
pub const THREADS: usize = 256;

/// The name of the function in every kernel's text.
pub const ENTRY: &std::ffi::CStr = c"fused";

/// One launch of generated code.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub text: String,
    /// Its arguments, after the address of the arena.
    pub words: Vec<u64>,
    pub grid: [usize; 2],
}
