//! One file for each command.

mod bench;
mod check;
mod demo;
mod devices;
mod evaluate;
mod export;
mod models;
mod predict;
mod train;

pub use bench::Bench;
pub use check::Check;
pub use demo::Demo;
pub use devices::Devices;
pub use evaluate::Evaluate;
pub use export::Export;
pub use models::Models;
pub use predict::Predict;
pub use train::Train;
