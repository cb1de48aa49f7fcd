//! Trains image classifiers, on a fast engine of its own.
//!
//! ```no_run
//! use tapetum::prelude::*;
//!
//! let data = DataBlock::images("pets/images")
//!     .label(Label::regex(r"(.+)_\d+\.jpg$")?)
//!     .split(Split::random(0.2).seed(42))
//!     .size(224)
//!     .augment(Augment::standard().min_scale(0.75))
//!     .load()?;
//! let mut learner = Learner::pretrained(data, "resnet34")?.metric(ErrorRate);
//! learner.fine_tune(2)?;
//! learner.interpret()?.confusion_matrix().save("confusion.png")?;
//! learner.classifier()?.save("pets.safetensors")?;
//!
//! let prediction = Classifier::load("pets.safetensors")?.predict_file("photo.jpg")?;
//! println!("{} ({:.2})", prediction.label, prediction.confidence);
//! # Ok::<(), tapetum::Error>(())
//! ```
//!
//! Each layer is written with the public API of those below it, so you can step down when you outgrow one.
//!
//! | Layer | What it gives |
//! |---|---|
//! | [`recipes`] | What the command line does: a whole run in one call |
//! | [`Classifier`], [`interpret`] | A trained model that predicts, and where it fails |
//! | [`train`], [`metrics`] | The [`Learner`], its schedules and callbacks, and scores |
//! | [`data`] | From folders, tables, archives or tensors to batches |
//! | [`models`] | Architectures and their pretrained weights |
//! | [`nn`], [`optim`] | Modules, losses and optimizers |
//! | [`Tensor`], [`Device`] | Lazy arrays with gradients, and where they are computed |
//!
//! With default features off, the library still trains and predicts, without the command line, the network,
//! pictures or progress bars. `Cargo.toml` describes each feature.
#![forbid(unsafe_code)]

// The derive macro writes paths as users of this crate see them.
extern crate self as tapetum;

mod classifier;
mod clock;
mod csv_writer;
pub mod data;
mod error;
pub mod interpret;
pub mod metrics;
mod onnx;
#[cfg(feature = "plot")]
pub mod plot;
#[cfg(feature = "progress")]
pub mod progress;
mod protobuf;
pub mod recipes;
#[cfg(feature = "report")]
pub mod report;
mod team;
pub mod train;

pub use classifier::{
    Candidate, Classifier, Description, PredictOptions, Prediction, PredictionWriter, Submission,
};
pub use csv_writer::CsvWriter;
pub use error::{Error, Result};
pub use interpret::{ConfusionMatrix, HeatMap, Interpretation, Mistake};
pub use tapetum_nn::{models, nn, optim};
// Our own `Error` hides the one that this brings.
pub use tapetum_tensor::*;
pub use team::Team;
pub use train::Learner;

/// The names that most programs need.
pub mod prelude {
    pub use crate::data::{
        Augment, Batches, DataBlock, ImageLoader, Label, Normalization, Resize, Split, TensorDataset,
        TrainingData,
    };
    pub use crate::metrics::{Accuracy, ErrorRate, Metric};
    pub use crate::models::Pretrained;
    pub use crate::nn::{Freeze, Mode, Module, cross_entropy, sequential};
    pub use crate::optim::{Adam, AdamW, Optimizer, Sgd};
    pub use crate::{Classifier, Device, Learner, Tensor, nn, no_grad, set_seed};
}
