//! Scoring a trained model on labelled images.

use std::fmt;
use std::path::Path;
use std::time::Instant;

use serde::Serialize;

use super::{RunFolder, Scores};
use crate::data::{Classes, DataBlock, Problem, Set, device_workers};
use crate::{Classifier, Result};

/// How a model does on some data. It prints as a few lines.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct EvaluationSummary {
    /// The scores.
    #[serde(flatten)]
    pub scores: Scores,
    /// The images that were scored.
    pub valid_items: usize,
    /// The model's class names.
    pub classes: Classes,
    /// The data's own set that was scored, or `None` if it has no split and all of it was.
    pub set: Option<Set>,
    /// The images left out because the model trained on them, or `None` if it came without its run folder.
    pub trained_on: Option<usize>,
    /// The images and rows left out for other reasons.
    pub problems: Vec<Problem>,
    /// The wall time, loading included.
    pub seconds: f64,
}

/// Scores `model`, a run folder or a model file, on the block's validation set, or else its test set, or else
/// all of it. Images that the run trained on are left out, and counted.
pub fn evaluate(model: impl AsRef<Path>, mut block: DataBlock) -> Result<EvaluationSummary> {
    let began = Instant::now();
    let classifier = Classifier::load(&model)?;
    let (description, hashes) =
        (classifier.description(), RunFolder::trained_on(model.as_ref(), classifier.description())?);
    if description.is_multi_label {
        block = block.label_separator(description.label_separator);
    }
    let knows_training_images = hashes.is_some();
    let block = block.workers(device_workers());
    let data =
        block.evaluation(&description.preprocess, &description.classes, &hashes.unwrap_or_default())?;
    Ok(EvaluationSummary {
        scores: Scores::of(classifier.evaluate(&data.loader)?.predictions()),
        valid_items: data.loader.len(),
        classes: description.classes.clone(),
        set: data.set,
        trained_on: knows_training_images.then_some(data.trained_on),
        problems: data.problems,
        seconds: began.elapsed().as_secs_f64(),
    })
}

impl fmt::Display for EvaluationSummary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.trained_on {
            Some(0) => {}
            Some(count) => writeln!(out, "left out {count} images that the model trained on")?,
            None => {
                writeln!(out, "no split.csv lies beside the model, so images that it trained on count too")?
            }
        }
        let images = self.set.map_or("images".to_owned(), |set| format!("{set} images"));
        self.scores.write(out, &images, &self.classes)
    }
}
