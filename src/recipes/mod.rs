//! Whole jobs in one call: what the command line does.
//!
//! ```no_run
//! use tapetum::data::DataBlock;
//! use tapetum::recipes::{Recipe, RunFolder};
//!
//! let run = RunFolder::create("run")?;
//! let recipe = Recipe { time: Some(std::time::Duration::from_secs(600)), ..Recipe::default() };
//! let summary = recipe.train(DataBlock::images("pets/labels.csv"), &run)?;
//! println!("{summary}");
//! # Ok::<(), tapetum::Error>(())
//! ```

mod benchmark;
mod evaluate;
mod features;
mod head;
mod head_first;
mod judging;
mod keeper;
mod pace;
mod plan;
mod recipe;
#[cfg(feature = "report")]
mod reporting;
mod resume;
mod run_folder;
mod setup;
mod small_classes;
mod split_table;
mod summary;
mod train;

pub use benchmark::Benchmark;
pub use evaluate::{EvaluationSummary, evaluate};
pub use recipe::{LearningRate, Method, Mix, Recipe, SMALLEST_SIDE};
pub use run_folder::RunFolder;
pub use summary::{Scores, TrainingSummary};
