//! Temperatures, reliability and suspect labels.

use tapetum::data::{Random, Source, Targets};
use tapetum::interpret::{LabelMargins, Suspect};
use tapetum::metrics::Predictions;
use tapetum::prelude::*;
use tapetum::train::Callback;

use crate::support::{COLOURS, assert_close, image_learner, tinted, tinted_block};

/// Answers whose labels are drawn from the probabilities that their logits have at `temperature`.
fn drawn_at(temperature: f32, is_multi_label: bool) -> Predictions {
    const CLASSES: usize = 4;
    let mut random = Random::new(0, 0, 0);
    let logits = Vec::from_iter((0..20_000 * CLASSES).map(|_| random.uniform(-4.0, 4.0)));
    let [stated, real] = [1.0, temperature].map(|temperature| {
        let logits = Tensor::new(&logits, &[Tensor::INFER, CLASSES]) / temperature;
        if is_multi_label { logits.sigmoid() } else { logits.softmax(1) }.to_vec().unwrap()
    });
    let targets = if is_multi_label {
        Targets::Multiple(real.iter().map(|&chance| u8::from(random.uniform(0.0, 1.0) < chance)).collect())
    } else {
        let draw = |chances: &[f32]| {
            let point = random.uniform(0.0, 1.0);
            (1..CLASSES).filter(|&end| chances[..end].iter().sum::<f32>() < point).count() as u32
        };
        Targets::Single(real.chunks(CLASSES).map(draw).collect())
    };
    Predictions::new(stated, targets, CLASSES).unwrap()
}

#[test]
fn the_fitted_temperature_is_the_one_that_drew_the_labels() {
    for (temperature, is_multi_label) in [(0.5, false), (2.5, false), (0.5, true), (2.5, true)] {
        let stated = drawn_at(temperature, is_multi_label);
        let fitted = stated.fit_temperature();
        assert_close(fitted.into(), temperature.into(), 0.03);
        let calibrated = stated.at_temperature(fitted);
        assert!(stated.reliability().error > 0.05 && calibrated.reliability().error < 0.012);
        assert!((0..stated.items()).all(|item| stated.chosen(item) == calibrated.chosen(item)));
    }
}

#[test]
fn a_few_right_answers_do_not_make_a_model_certain() {
    let right = Predictions::new([0.7, 0.3].repeat(8), Targets::Single(vec![0; 8]), 2).unwrap();
    // Laplace's rule of succession: 9 in 10.
    assert_close(right.at_temperature(right.fit_temperature()).confidence(0).into(), 0.9, 1e-3);
}

#[test]
fn the_calibration_error_weighs_each_bin_by_its_answers() {
    let probabilities = vec![0.95, 0.05, 0.95, 0.05, 0.95, 0.05, 0.35, 0.65];
    let reliability =
        Predictions::new(probabilities, Targets::Single(vec![0, 0, 1, 1]), 2).unwrap().reliability();
    assert_eq!(Vec::from_iter(reliability.bins.iter().map(|bin| bin.answers)), [1, 3]);
    assert_close(reliability.error, 0.25 * 0.35 + 0.75 * (0.95 - 2.0 / 3.0), 1e-6);
}

#[test]
fn the_verdict_and_the_classes_agree_with_the_matrix() {
    let found = image_learner(tinted_block().load().unwrap()).interpret().unwrap();
    let (verdict, counts) = (found.verdict(), found.confusion_matrix().counts);
    let right: usize = (0..3).map(|class| counts[class][class]).sum();
    assert_eq!((verdict.items, verdict.accuracy, verdict.baseline), (18, right as f64 / 18.0, 1.0 / 3.0));
    assert!(verdict.interval[0] < verdict.accuracy && verdict.accuracy < verdict.interval[1]);
    for (class, scores) in found.class_scores().iter().enumerate() {
        let given: usize = counts.iter().map(|row| row[class]).sum();
        assert_eq!(scores.recall, Some(counts[class][class] as f64 / 6.0));
        assert_eq!(scores.precision, (given > 0).then(|| counts[class][class] as f64 / given as f64));
    }
}

#[test]
fn changed_labels_are_the_suspects_in_both_sets() {
    let is_changed = |index: usize| index.is_multiple_of(16);
    let label = |index: usize| COLOURS[(index + usize::from(is_changed(index))) % 3];
    let images = (0..480).map(|index| (tinted(&[index % 3], index), label(index)));
    let (data, margins) =
        (DataBlock::new(Source::memory(images)).batch_size(32).load().unwrap(), LabelMargins::default());
    let mut learner = image_learner(data.clone()).callback(margins.clone());
    learner.fit_one_cycle(3, 0.003).unwrap();

    let (valid, trained) = (learner.interpret().unwrap(), margins.suspects(&data.train));
    for (loader, suspects) in [(&data.train, &trained), (valid.loader(), &valid.suspects())] {
        let is_mended = |suspect: &Suspect| {
            is_changed(suspect.index) && suspect.suggested == [COLOURS[suspect.index % 3]]
        };
        let changed = loader.indices().iter().filter(|&&index| is_changed(index)).count();
        assert!(suspects.iter().all(is_mended) && suspects.is_sorted_by_key(|suspect| suspect.margin));
        assert!(changed > 0 && 5 * suspects.len() >= 4 * changed, "{} of {changed}", suspects.len());
    }
    let mut resumed = LabelMargins::default();
    resumed.recall(margins.memory().unwrap()).unwrap();
    assert_eq!(resumed.suspects(&data.train), trained);
}
