//! The crate as its users see it. `scripts/make_nn_fixtures.py` and `make_model_fixtures.py` write
//! the fixtures.

extern crate tapetum_nn as tapetum;

mod families;
#[cfg(feature = "hub")]
mod hub;
mod layers;
mod losses;
mod modules;
mod optimizers;
mod pretrained;
mod published;
mod stored;
mod support;
mod training;
mod weight_files;
