//! Scoring a trained model on labelled images.

use std::fmt;
use std::path::Path;
use std::time::Instant;

use serde::Serialize;

use super::split_table::Seen;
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
    /// The report's page, if one was written.
    pub report: Option<String>,
    /// Why it could not be, if so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report_error: Option<String>,
}

/// Scores `model`, a run folder or a model file, on the block's validation set, or else its test set, or else
/// all of it. Images that the run trained on, and near copies of them, are left out, and counted.
///
/// With the `report` feature, a report goes to `out`, which [`RunFolder::for_report`] claims.
#[cfg_attr(not(feature = "report"), expect(unused_variables))]
pub fn evaluate(
    model: impl AsRef<Path>,
    mut block: DataBlock,
    out: Option<&RunFolder>,
) -> Result<EvaluationSummary> {
    let began = Instant::now();
    let classifier = Classifier::load(&model)?;
    let description = classifier.description();
    let seen = Seen::read(model.as_ref(), description)?;
    if description.is_multi_label {
        block = block.label_separator(description.label_separator);
    }
    let hashes = seen.as_ref().map(|seen| seen.trained_on.clone()).unwrap_or_default();
    let block = block.workers(device_workers());
    let mut data = block.evaluation(&description.preprocess, &description.classes, &hashes)?;
    let (knows_training_images, candidates) = (seen.is_some(), data.loader.len());
    if let Some(seen) = seen {
        data.loader = seen.without_near_copies(&data.loader)?;
        data.trained_on += candidates - data.loader.len();
    }
    let found = classifier.evaluate(&data.loader)?;
    let summary = EvaluationSummary {
        scores: Scores::of(found.predictions()),
        valid_items: data.loader.len(),
        classes: description.classes.clone(),
        set: data.set,
        trained_on: knows_training_images.then_some(data.trained_on),
        problems: data.problems,
        seconds: began.elapsed().as_secs_f64(),
        report: None,
        report_error: None,
    };
    #[cfg(feature = "report")]
    if let Some(out) = out {
        let outcome = super::reporting::save_evaluation(model.as_ref(), &classifier, &found, &summary, out);
        let (report, report_error) =
            (outcome.as_ref().ok().map(|page| page.display().to_string()), outcome.err());
        return Ok(EvaluationSummary { report, report_error, ..summary });
    }
    Ok(summary)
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
        self.report.iter().try_for_each(|page| writeln!(out, "wrote {page}"))?;
        self.report_error.iter().try_for_each(|cause| writeln!(out, "no report: {cause}"))?;
        let images = self.set.map_or("images".to_owned(), |set| format!("{set} images"));
        self.scores.write(out, &images, &self.classes)
    }
}
