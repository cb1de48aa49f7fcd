//! The built-in callbacks.

use std::cell::RefCell;
use std::rc::Rc;

use tapetum::Result;
use tapetum::data::TensorBatch;
use tapetum::metrics::{Direction, Predictions};
use tapetum::nn::{Flatten, Linear};
use tapetum::prelude::*;
use tapetum::train::{
    Callback, Checkpoint, ClipGradients, CsvLog, CutMix, EarlyStopping, Ema, KeepBest, MixUp,
    SaveCheckpoints, Training,
};

use crate::support::{Seen, assert_close, assert_refused, point_learner, points, values, watch};

/// Gives these scores in turn. Its name would suggest the other direction.
struct Scripted(RefCell<std::vec::IntoIter<f64>>);

fn scripted(scores: &[f64]) -> Scripted {
    Scripted(Vec::from(scores).into_iter().into())
}

impl Metric for Scripted {
    fn name(&self) -> String {
        "lossless_error".into()
    }

    fn direction(&self) -> Direction {
        Direction::HigherIsBetter
    }

    fn measure(&self, _: &Predictions) -> f64 {
        self.0.borrow_mut().next().unwrap()
    }
}

#[test]
fn the_best_weights_span_phases_and_fits() {
    let (callback, weights) = watch(|training| values(training.model));
    let best = KeepBest::new().by(scripted(&[0.9, 0.5, f64::NAN, 0.8]));
    let mut learner = point_learner().callback(best).callback(callback);
    learner.fine_tune(1).unwrap();
    learner.fit(2, 0.01).unwrap();
    assert_eq!(values(&learner.model), weights.borrow()[4]);
}

#[test]
fn a_fit_stops_once_its_patience_is_spent() {
    let stopping = EarlyStopping::new(2).margin(0.05).by(scripted(&[0.5, 0.4, 0.6, 0.62, 0.64]));
    let mut learner = point_learner().callback(stopping);
    learner.fit(9, 0.01).unwrap();
    assert_eq!(learner.recorder.epochs.len(), 5);
}

#[test]
fn choosing_by_score_needs_a_validation_set() {
    let data = TrainingData::without_validation(points(32).loader(8));
    let mut learner = Learner::new(data, Linear::new(3, 3)).callback(KeepBest::new());
    assert_refused(learner.fit(1, 0.1), "no validation set");
    assert!(learner.recorder.steps.is_empty());
}

#[test]
fn the_average_is_validated_and_kept_and_does_not_steer_training() {
    let (callback, weights) = watch(|training| values(training.model));
    let mut plain = point_learner().callback(callback);
    plain.fit(2, 0.01).unwrap();
    let mut averaged = point_learner().callback(Ema::new(0.5));
    averaged.fit(2, 0.01).unwrap();

    assert_eq!(averaged.recorder.steps, plain.recorder.steps);
    assert_eq!(averaged.recorder.last("valid_loss"), Some(averaged.validate().unwrap().loss));
    for (index, value) in values(&averaged.model).into_iter().enumerate() {
        let sum = weights.borrow().iter().fold(0.0, |sum, step| 0.5 * sum + 0.5 * step[index]);
        assert!((value - sum / (1.0 - 0.5_f32.powi(10))).abs() < 1e-5);
    }
}

#[test]
fn a_clipped_step_is_as_long_as_the_limit() {
    let (data, model) = (TrainingData::without_validation(points(16).loader(16)), Linear::new(3, 3));
    let before = values(&model);
    let mut learner =
        Learner::new(data, model).optimizer(Sgd::new(1.0)).callback(ClipGradients(0.01)).quiet();
    learner.fit(1, 1.0).unwrap();
    let squares: f32 = values(&learner.model).iter().zip(before).map(|(new, old)| (new - old).powi(2)).sum();
    assert_close(squares.sqrt().into(), 0.01, 1e-3);
}

#[test]
fn the_log_has_a_row_for_each_epoch_and_checkpoints_come_when_due() {
    let folder = tempfile::tempdir().unwrap();
    let (log, checkpoint) = (folder.path().join("log.csv"), folder.path().join("last.safetensors"));
    let mut learner =
        point_learner().callback(CsvLog::new(&log)).callback(SaveCheckpoints::every(2, &checkpoint));
    learner.fit(3, 0.01).unwrap();

    let log = std::fs::read_to_string(log).unwrap();
    let rows: Vec<Vec<&str>> = log.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(rows[0], ["epoch", "train_loss", "valid_loss", "accuracy", "seconds"]);
    assert_eq!((rows.len(), rows[3][0]), (4, "3"));
    assert_close(rows[3][2].parse().unwrap(), learner.recorder.last("valid_loss").unwrap(), 1e-6);
    assert_eq!(Checkpoint::load(checkpoint).unwrap().recorder().epochs, learner.recorder.epochs[..2]);
    assert_refused(
        point_learner().callback(CsvLog::new(folder.path().join("no/log.csv"))).fit(1, 0.1),
        "no/log.csv",
    );
}

/// Notes each image's mean and the share of class 1 in its label.
struct Shares(Seen<(f32, f32)>);

impl Callback for Shares {
    fn before_batch(&mut self, _: &mut Training, batch: &mut TensorBatch) -> Result<()> {
        let (means, labels) =
            (batch.images.mean_axes(&[1, 2, 3]).to_vec()?, batch.labels.slice(1, 1..).to_vec()?);
        self.0.borrow_mut().extend(means.into_iter().zip(labels));
        Ok(())
    }
}

/// Images of class 0 are all zeros, and those of class 1 all ones, so a blend's mean is its right label.
fn check_mixing(mix: impl Callback + 'static) {
    let labels = Tensor::from_integers(&[0, 1].repeat(32), &[64]);
    let images = labels.float().reshape(&[64, 1, 1, 1]).expand(&[64, 1, 7, 10]);
    let (dataset, seen) = (TensorDataset::new(images, labels).unwrap(), Seen::default());
    let learner =
        Learner::new(TrainingData::tensors(&dataset, &dataset, 8), sequential![Flatten, Linear::new(70, 2)]);
    learner.callback(mix).callback(Shares(Rc::clone(&seen))).quiet().fit(1, 0.01).unwrap();
    // Images are held in 16 bits, which round to within 2⁻⁹ below 1.
    assert!(seen.borrow().iter().all(|(mean, share)| (mean - share).abs() <= 2e-3));
    assert!(seen.borrow().iter().filter(|(_, share)| (0.05..0.95).contains(share)).count() > 8);
}

#[test]
fn mixed_labels_match_the_mixed_pixels() {
    check_mixing(MixUp::default());
    check_mixing(CutMix::default());
}

/// Asks for 32 TiB.
struct Greedy;

impl Callback for Greedy {
    fn before_batch(&mut self, _: &mut Training, _: &mut TensorBatch) -> Result<()> {
        Tensor::rand(&[1 << 22, 1 << 21]).sum().item()?;
        Ok(())
    }
}

#[test]
fn memory_that_runs_out_in_a_step_names_a_smaller_batch() {
    assert_refused(point_learner().callback(Greedy).fit(1, 0.01), "try a batch size of 8");
}
