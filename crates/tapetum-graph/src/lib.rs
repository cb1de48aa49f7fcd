//! The computation graph that every part of Tapetum reads.
//!
//! A [`Graph`] is a list of [`Operation`]s with checked shapes. A [`Backend`] runs one: the
//! [reference](mod@reference) interpreter does so node by node in `f64`, and fast devices first turn it into a
//! [`plan`].
#![forbid(unsafe_code)]

mod attention;
mod backend;
mod graph;
mod operation;
pub mod plan;
pub mod random;
pub mod reference;
pub mod shape;
mod signature;
mod window;

pub use backend::{Backend, Buffer, Error, HostData, Precision, Storage};
pub use graph::{Graph, Node};
pub use operation::{Binary, Operation, Reduction, Unary};
pub use shape::Shape;
pub use signature::{DataType, LARGEST_INTEGER, Signature};
pub use window::Window;
