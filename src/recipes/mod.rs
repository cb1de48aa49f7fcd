//! Whole jobs in one call: what the command line does.
//!
//! ```no_run
//! use tapetum::data::DataBlock;
//! use tapetum::recipes::{Recipe, RunFolder};
//!
//! let run = RunFolder::create("run")?;
//! let recipe = Recipe { architecture: "resnet34".into(), epochs: Some(1), ..Recipe::default() };
//! let summary = recipe.train(DataBlock::images("pets/labels.csv"), &run)?;
//! println!("{summary}");
//! # Ok::<(), tapetum::Error>(())
//! ```

mod benchmark;
mod evaluate;
mod judging;
mod plan;
mod recipe;
#[cfg(feature = "report")]
mod reporting;
mod resume;
mod run_folder;
mod small_classes;
mod split_table;
mod summary;
mod train;

pub use benchmark::Benchmark;
pub use evaluate::{EvaluationSummary, evaluate};
pub use recipe::{LearningRate, Mix, Recipe, SMALLEST_SIDE};
pub use run_folder::RunFolder;
pub use summary::{Scores, TrainingSummary};
