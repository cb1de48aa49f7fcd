//! The built-in callbacks.

mod best;
mod clip;
mod csv_log;
mod ema;
mod mix;
mod save;
mod settle;
mod tensorboard;

pub use best::{EarlyStopping, KeepBest};
pub use clip::ClipGradients;
pub use csv_log::CsvLog;
pub use ema::Ema;
pub use mix::{CutMix, MixUp};
pub use save::SaveCheckpoints;
pub use settle::SettleNorms;
pub use tensorboard::TensorBoard;
