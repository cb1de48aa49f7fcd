//! What happened at each step and in each epoch.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

use super::Validation;
use crate::metrics::{Metric, Predictions};
use crate::{Result, csv_writer};

/// The share of the smoothed loss that each step keeps.
const SMOOTHING: f64 = 0.98;

/// One training batch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepRecord {
    /// Its loss.
    pub loss: f64,
    /// The moving average of the phase's losses so far.
    pub smoothed_loss: f64,
    /// The last group's learning rate.
    pub rate: f64,
}

/// One row of the table that a fit prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EpochRecord {
    /// `train_loss`, which is the smoothed loss at the epoch's end, then `valid_loss` and the metrics.
    #[serde(deserialize_with = "null_as_nan")]
    pub scores: Vec<(String, f64)>,
    /// The number of steps recorded by its end.
    pub steps: usize,
    /// Its wall time, validation included.
    pub seconds: f64,
}

/// JSON has no NaN, so a score that its set does not define was written as null.
fn null_as_nan<'de, Json: Deserializer<'de>>(json: Json) -> Result<Vec<(String, f64)>, Json::Error> {
    let scores = Vec::<(String, Option<f64>)>::deserialize(json)?;
    Ok(scores.into_iter().map(|(name, score)| (name, score.unwrap_or(f64::NAN))).collect())
}

impl EpochRecord {
    /// The score called `name`.
    pub fn score(&self, name: &str) -> Option<f64> {
        self.scores.iter().find(|(own, _)| own == name).map(|&(_, score)| score)
    }
}

/// The history of a learner, over all its fits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recorder {
    /// Every training batch.
    pub steps: Vec<StepRecord>,
    /// Every epoch. Their number is also what makes each epoch's order and augmentation new.
    pub epochs: Vec<EpochRecord>,
    /// The step that the present moving average began with.
    smoothing_start: usize,
}

impl Recorder {
    /// The last epoch's score called `name`, such as `valid_loss` or `accuracy`.
    pub fn last(&self, name: &str) -> Option<f64> {
        self.epochs.last()?.score(name)
    }

    /// Each epoch's number, from 1, with its score called `name`.
    pub fn curve(&self, name: &str) -> Vec<(f64, f64)> {
        let point = |(index, epoch): (usize, &EpochRecord)| Some(((index + 1) as f64, epoch.score(name)?));
        self.epochs.iter().enumerate().filter_map(point).collect()
    }

    /// Writes a CSV file with the columns `epoch`, each score, and `seconds`.
    pub fn save_csv(&self, path: impl AsRef<Path>) -> Result<()> {
        let last_scores = self.epochs.last().into_iter().flat_map(|epoch| &epoch.scores);
        let names: Vec<&str> = last_scores.map(|(name, _)| name.as_str()).collect();
        csv_writer::save(path.as_ref(), |table| {
            table.row(["epoch"].iter().chain(&names).chain(&["seconds"]))?;
            self.epochs.iter().zip(1..).try_for_each(|(epoch, number)| {
                let scores = names.iter().map(|name| epoch.score(name));
                let cells = [Some(number.into())].into_iter().chain(scores).chain([Some(epoch.seconds)]);
                table.row(cells.map(|cell| cell.map(|value| (value as f32).to_string()).unwrap_or_default()))
            })
        })
    }

    pub(super) fn restart_smoothing(&mut self) {
        self.smoothing_start = self.steps.len();
    }

    /// Returns the smoothed loss.
    pub(super) fn record_step(&mut self, loss: f64, rate: f64) -> f64 {
        let earlier = self.steps.get(self.smoothing_start..).unwrap_or_default();
        let previous = earlier.last().map_or(0.0, |step| step.smoothed_loss);
        // The share that makes the weights of all losses so far add up to one.
        let share = (1.0 - SMOOTHING) / (1.0 - SMOOTHING.powf(earlier.len() as f64 + 1.0));
        let smoothed_loss = previous + share * (loss - previous);
        self.steps.push(StepRecord { loss, smoothed_loss, rate });
        smoothed_loss
    }

    pub(super) fn record_epoch(
        &mut self,
        metrics: &[Box<dyn Metric>],
        training: Option<&Predictions>,
        validation: Option<&Validation>,
        time: Duration,
    ) {
        let mut scores =
            Vec::from_iter(self.steps.last().map(|step| ("train_loss".to_owned(), step.smoothed_loss)));
        scores.extend(validation.map(|validation| ("valid_loss".to_owned(), validation.loss)));
        for metric in metrics {
            scores.extend(training.map(|seen| (format!("train_{}", metric.name()), metric.measure(seen))));
            scores.extend(
                validation.map(|validation| (metric.name(), metric.measure(&validation.predictions))),
            );
        }
        self.epochs.push(EpochRecord { scores, steps: self.steps.len(), seconds: time.as_secs_f64() });
    }
}
