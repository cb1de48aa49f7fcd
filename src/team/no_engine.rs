//! A build without MPI, in which there is never an engine.

use super::{Place, launched};
use crate::Result;
use crate::error::require;

pub(super) enum Engine {}

impl Engine {
    pub fn start() -> Result<Option<(Self, Place, Place)>> {
        let remedy = "install it with `--features mpi`, or start one process";
        require(launched().is_none_or(|processes| processes == 1), || {
            format!("this build of Tapetum cannot train in several processes; {remedy}")
        })?;
        Ok(None)
    }

    pub fn start_sum(&self, _: Vec<f32>) -> fn() -> Vec<f32> {
        match *self {}
    }

    pub fn broadcast(&self, _: Vec<u8>) -> Vec<u8> {
        match *self {}
    }

    pub fn finish(&self) {
        match *self {}
    }
}
