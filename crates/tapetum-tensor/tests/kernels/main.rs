//! Every kernel, on every instruction set that this processor has, against the reference interpreter. The cases
//! are in `src/check`, since `tapetum devices --check` runs them too.

mod laziness;
#[cfg(feature = "cuda")]
mod nvidia;
mod processor;
