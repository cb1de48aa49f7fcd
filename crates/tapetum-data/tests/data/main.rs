//! The crate as its users see it, on files that each test makes. One binary keeps linking quick.

mod augmenting;
mod checking;
mod decoding;
#[cfg(feature = "download")]
mod downloading;
mod fetching;
mod folders;
mod idx;
mod loading;
mod public_data;
mod references;
mod splitting;
mod support;
mod tables;
