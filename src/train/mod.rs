//! The training loop, and all that steers it.
//!
//! A [`Learner`] runs a list of [`Phase`]s, each with its [`Rates`] and [`Schedule`]; `fit`, `fit_one_cycle`
//! and `fine_tune` are such lists. [`Callback`]s watch or change the run, and a [`Recorder`] remembers it.

mod callback;
mod callbacks;
mod checkpoint;
mod fit;
mod footprint;
mod learner;
mod loss;
mod outputs;
mod phase;
mod pretrained;
mod rate_finder;
mod rate_sweep;
mod rates;
mod recorder;
mod resume;
mod schedule;
mod settings;
#[cfg(feature = "signals")]
mod signals;
mod step;
mod validate;

pub use callback::{Callback, Flow, Training};
pub use callbacks::{
    ClipGradients, CsvLog, CutMix, EarlyStopping, Ema, KeepBest, MixUp, SaveCheckpoints, SettleNorms,
    TensorBoard,
};
pub use checkpoint::{Checkpoint, Memory};
pub use learner::Learner;
pub use loss::Loss;
pub(crate) use outputs::Outputs;
pub use outputs::Validation;
pub use phase::{FINE_TUNE_RATE, Phase, Position, Trainable};
pub use rate_sweep::RateSweep;
pub use rates::Rates;
pub use recorder::{EpochRecord, Recorder, StepRecord};
pub use schedule::Schedule;
pub(crate) use settings::differences;
#[cfg(feature = "signals")]
pub use signals::Signals;
