//! The crate as its users see it. `scripts/make_nn_fixtures.py` and `make_resnet_fixtures.py` write
//! the fixtures.

extern crate tapetum_nn as tapetum;

#[cfg(feature = "hub")]
mod hub;
mod layers;
mod losses;
mod modules;
mod optimizers;
mod pretrained;
mod resnet;
mod stored;
mod support;
mod training;
mod weight_files;
