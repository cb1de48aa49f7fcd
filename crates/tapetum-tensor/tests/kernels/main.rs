//! Every kernel, on every instruction set that this processor has, against the reference interpreter.

mod convolutions;
mod elementwise;
mod harness;
mod laziness;
mod numerics;
mod programs;
