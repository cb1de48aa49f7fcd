//! Fits that stop and go on.

use std::cell::Cell;
use std::fs;
use std::num::NonZero;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tapetum::data::Random;
use tapetum::nn::Weights;
use tapetum::prelude::*;
use tapetum::train::{
    Callback, Checkpoint, ClipGradients, EarlyStopping, Ema, Flow, KeepBest, MixUp, Phase, SaveCheckpoints,
    Schedule, Training,
};
use tapetum::{Error, Result};

use crate::support::{
    Layers, Seen, assert_refused, image_learner, point_learner, tinted_block, values, watch,
};

/// What `with_everything` saved after its second batch of phase 1, in the first release.
const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/checkpoint-v1.safetensors");

fn phases() -> [Phase; 2] {
    Phase::fine_tune(4, 0.01)
}

/// All that a checkpoint must hold. No gain beats the margin, so it stops after three epochs of five.
fn with_everything() -> Learner<Layers> {
    let learner = point_learner().train_metrics().accumulate(NonZero::new(3).unwrap());
    let learner = learner.callback(MixUp::default()).callback(ClipGradients(0.1)).callback(Ema::new(0.8));
    learner.callback(KeepBest::new().by(ErrorRate)).callback(EarlyStopping::new(2).margin(9.0))
}

fn collector() -> (SaveCheckpoints, Seen<Checkpoint>) {
    let seen = Seen::default();
    let all = Rc::clone(&seen);
    let collect = move |checkpoint| {
        all.borrow_mut().push(checkpoint);
        Ok(())
    };
    (SaveCheckpoints::with(collect), seen)
}

/// Resumes from a file after each batch and each epoch, and returns how many times that was.
fn check_every_resume(learner: impl Fn() -> Learner<Layers>, phases: &[Phase]) -> usize {
    let (folder, (saver, checkpoints)) = (tempfile::tempdir().unwrap(), collector());
    let mut unbroken = learner().callback(saver.interval(Duration::ZERO));
    unbroken.fit_phases(phases).unwrap();
    let outcome = |learner: &Learner<Layers>| {
        let scores = Vec::from_iter(learner.recorder.epochs.iter().map(|epoch| epoch.scores.clone()));
        (values(&learner.model), learner.recorder.steps.clone(), scores)
    };
    let path = folder.path().join("checkpoint.safetensors");
    for checkpoint in checkpoints.borrow().iter() {
        checkpoint.save(&path).unwrap();
        let mut resumed = learner();
        resumed.resume(phases, Checkpoint::load(&path).unwrap()).unwrap();
        assert!(outcome(&resumed) == outcome(&unbroken), "from {:?}", checkpoint.position());
    }
    checkpoints.take().len()
}

#[test]
fn a_fit_resumed_after_any_batch_or_epoch_ends_with_the_same_weights() {
    assert_eq!(check_every_resume(with_everything, &phases()), 3 * 6);
    // Keeping the best would hide whatever goes wrong after it.
    let averaged = || {
        point_learner()
            .accumulate(NonZero::new(2).unwrap())
            .callback(ClipGradients(0.1))
            .callback(Ema::new(0.8))
    };
    assert_eq!(check_every_resume(averaged, &Phase::fine_tune(1, 0.01)), 2 * 6);
}

#[test]
fn a_resumed_phase_keeps_frozen_what_an_earlier_one_froze() {
    let [frozen, _] = phases();
    assert_eq!(check_every_resume(point_learner, &[frozen, Phase::new(1, 0.01, Schedule::Cosine)]), 2 * 6);
}

struct StopAfterSevenBatches;

impl Callback for StopAfterSevenBatches {
    fn after_batch(&mut self, training: &mut Training) -> Result<Flow> {
        Ok(if training.recorder.steps.len() == 7 { Flow::Stop } else { Flow::Continue })
    }
}

#[test]
fn a_fit_that_was_told_to_stop_stays_stopped() {
    assert_eq!(check_every_resume(|| point_learner().callback(StopAfterSevenBatches), &phases()), 7 + 2);
}

#[test]
fn a_request_to_stop_is_met_within_a_batch_even_in_validation() {
    let learner = || point_learner().callback(Ema::new(0.8));
    let mut unbroken = learner();
    unbroken.fit_phases(&phases()).unwrap();
    // The question comes once for each batch, and the sixth batch is the first of validation.
    for (questions, batch) in [(2, 2), (6, 5)] {
        let ((saver, checkpoints), asked) = (collector(), Cell::new(0));
        let saver = saver.stop_when(move || asked.replace(asked.get() + 1) + 1 >= questions);
        assert!(matches!(learner().callback(saver).fit_phases(&phases()), Err(Error::Interrupted)));
        let [checkpoint] = checkpoints.take().try_into().unwrap();
        assert_eq!((checkpoint.position().epoch, checkpoint.position().batch), (0, batch));
        let mut resumed = learner();
        resumed.resume(&phases(), checkpoint).unwrap();
        assert_eq!(values(&resumed.model), values(&unbroken.model));
    }
}

#[test]
fn a_checkpoint_of_another_fit_is_refused_with_the_difference() {
    let checkpoint = || Checkpoint::load(VERSION_1).unwrap();
    assert_refused(
        with_everything().resume(&Phase::fine_tune(5, 0.01), checkpoint()),
        "phases 2 epochs was 4 and is 5",
    );
    assert_refused(point_learner().resume(&phases(), checkpoint()), "accumulate was 3 and is 1");
    assert_refused(point_learner().resume(&phases(), checkpoint()), "Ema");

    let (phases, (saver, checkpoints)) = ([Phase::new(2, 0.01, Schedule::Constant)], collector());
    image_learner(tinted_block().load().unwrap()).callback(saver).fit_phases(&phases).unwrap();
    let mut other_split = image_learner(tinted_block().split(Split::random(0.2).seed(1)).load().unwrap());
    assert_refused(other_split.resume(&phases, checkpoints.take().remove(0)), "training set");
}

#[test]
fn a_checkpoint_of_format_version_1_resumes() {
    let mut unbroken = with_everything();
    unbroken.fit_phases(&phases()).unwrap();
    let mut resumed = with_everything();
    resumed.resume(&phases(), Checkpoint::load(VERSION_1).unwrap()).unwrap();
    // The file may come from another instruction set, which rounds in another way.
    assert_eq!(resumed.recorder.steps.len(), 15);
    for (ours, theirs) in resumed.recorder.steps.iter().zip(&unbroken.recorder.steps) {
        assert!((ours.loss - theirs.loss).abs() < 1e-4, "{ours:?} is not {theirs:?}");
    }
}

#[test]
fn foreign_and_newer_checkpoints_are_told_apart() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("other.safetensors");
    let (tensors, mut metadata): (Weights, Value) = Weights::load_with(VERSION_1).unwrap();
    tensors.save(&path).unwrap();
    assert_refused(Checkpoint::load(&path), "not a checkpoint");
    metadata["checkpoint"] = 2.into();
    tensors.save_with(&path, &metadata).unwrap();
    assert_refused(Checkpoint::load(&path), "upgrade");
}

#[test]
fn cut_or_altered_bytes_never_load_as_another_checkpoint() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), fs::read(VERSION_1).unwrap());
    let (path, original) = (folder.path().join("mangled.safetensors"), Checkpoint::load(VERSION_1).unwrap());
    for seed in 0..300 {
        let (mut random, mut bytes) = (Random::new(seed, 0, 0), whole.clone());
        let place = random.up_to(bytes.len() - 1);
        if seed % 3 == 0 {
            bytes.truncate(place);
        } else {
            bytes[place] ^= 1 << random.up_to(7);
        }
        fs::write(&path, bytes).unwrap();
        match Checkpoint::load(&path) {
            Ok(loaded) => assert_eq!(format!("{loaded:?}"), format!("{original:?}"), "seed {seed}"),
            Err(error) => assert_eq!(error.to_string().lines().count(), 1),
        }
    }
}

fn numbers(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(values) => values.iter_mut().flat_map(numbers).collect(),
        Value::Object(values) => values.values_mut().flat_map(numbers).collect(),
        Value::Number(_) => vec![value],
        _ => Vec::new(),
    }
}

/// The checksum is made anew, so these reach the code behind it.
#[test]
fn a_checkpoint_with_any_number_or_tensor_changed_resumes_or_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("changed.safetensors");
    let mut refusals = 0;
    for seed in 0..150 {
        let (mut tensors, mut metadata): (Weights, Value) = Weights::load_with(VERSION_1).unwrap();
        let mut random = Random::new(seed, 0, 0);
        let name = tensors.keys().nth(random.up_to(tensors.len() - 1)).unwrap().clone();
        match seed % 4 {
            0 => drop(tensors.remove(&name)),
            1 => drop(tensors.insert(name, Tensor::ones(&[1 + random.up_to(30)]))),
            _ => {
                let mut numbers = numbers(&mut metadata);
                let place = random.up_to(numbers.len() - 1);
                *numbers[place] = [-1, 0, 1, 5, 6, 1_i64 << 40][random.up_to(5)].into();
            }
        }
        tensors.save_with(&path, &metadata).unwrap();
        let outcome = Checkpoint::load(&path).and_then(|loaded| with_everything().resume(&phases(), loaded));
        refusals += usize::from(outcome.is_err());
    }
    assert!((30..150).contains(&refusals), "{refusals}");
}

#[test]
fn reading_results_late_changes_neither_the_fit_nor_its_resuming() {
    let outcome = |is_late| {
        let mut learner = with_everything().read_late(is_late);
        learner.fit_phases(&phases()).unwrap();
        let scores = Vec::from_iter(learner.recorder.epochs.iter().map(|epoch| epoch.scores.clone()));
        (values(&learner.model), learner.recorder.steps, scores)
    };
    assert!(outcome(true) == outcome(false));
    assert!(check_every_resume(|| with_everything().read_late(true), &phases()) > 0);

    let (watcher, read) = watch(|training| training.recorder.steps.len());
    point_learner().read_late(true).callback(watcher).fit(1, 0.01).unwrap();
    assert_eq!(*read.borrow(), [0, 1, 2, 3, 4]);
}
