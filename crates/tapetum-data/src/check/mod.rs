//! Looking at every image before training does.

pub(crate) mod findings;
mod likeness;
mod neighbours;
mod relatives;
mod scan;
mod thumbnails;

pub(crate) use relatives::Relatives;
pub(crate) use scan::{Fingerprint, scan};
pub use thumbnails::Thumbnails;
