//! Agreement with fastai, PyTorch and scikit-learn. `scripts/make_training_fixtures.py` makes the values.

use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tapetum::data::Targets;
use tapetum::metrics::{BalancedAccuracy, F1, LabelAccuracy, Precision, Predictions, Recall, RocAuc, TopK};
use tapetum::prelude::*;
use tapetum::train::{Callback, RateSweep, Schedule, Training};
use tapetum::{Gradients, Result};

use crate::support::{Layers, Seen, assert_close, point_learner};

fn fixture<T: DeserializeOwned>(path: &str) -> T {
    let all: Value = serde_json::from_str(include_str!("../fixtures/training.json")).unwrap();
    T::deserialize(all.pointer(path).unwrap()).unwrap()
}

/// Notes each group's rate, and the momentum.
struct Settings(Seen<Vec<f64>>);

impl Callback for Settings {
    fn before_step(&mut self, training: &mut Training, _: &mut Gradients) -> Result<()> {
        let state = training.optimizer.state();
        self.0.borrow_mut().push([&state.rates[..], &[state.momentum]].concat());
        Ok(())
    }
}

#[test]
fn every_step_has_fastais_rates_and_momentum() {
    type Fit = fn(&mut Learner<Layers>) -> Result<()>;
    let fits: [(&str, Fit); 4] = [
        ("/fit", |learner| learner.fit(1, ..1e-2)),
        ("/fit_one_cycle", |learner| learner.fit_one_cycle(4, 1e-4..1e-2)),
        ("/fit_flat_cos", |learner| learner.fit_flat_cos(4, 1e-2)),
        ("/fine_tune", |learner| learner.fine_tune(2)),
    ];
    for (name, fit) in fits {
        let seen = Seen::default();
        fit(&mut point_learner().callback(Settings(Rc::clone(&seen)))).unwrap();
        let (ours, expected) = (seen.take().concat(), fixture::<Vec<Vec<f64>>>(name).concat());
        assert_eq!(ours.len(), expected.len(), "{name}");
        // fastai works out the place in a leg in f32.
        ours.into_iter().zip(expected).for_each(|(ours, expected)| assert_close(ours, expected, 1e-5));
    }
}

#[test]
fn one_cycle_passes_through_the_check_values() {
    for (done, rate) in [(0.0, 4e-5), (0.125, 5.2e-4), (0.25, 1e-3), (0.625, 5.00005e-4)] {
        assert_close(1e-3 * Schedule::ONE_CYCLE.share(done, 1), rate, 1e-12);
    }
}

#[test]
fn step_and_cosine_schedules_are_pytorchs() {
    for (name, schedule) in
        [("/step", Schedule::Step { epochs: 3, factor: 0.5 }), ("/cosine", Schedule::Cosine)]
    {
        for (epoch, share) in fixture::<Vec<f64>>(name).into_iter().enumerate() {
            assert_close(schedule.share(epoch as f64, 10), share, 1e-12);
        }
    }
}

#[test]
fn the_rate_finder_suggests_what_fastais_does() {
    for case in 0..3 {
        let losses: Vec<f64> = fixture(&format!("/sweeps/{case}/losses"));
        let rates = (0..).map(|step| 1e-7 * 1e8_f64.powf(f64::from(step) / 100.0));
        let sweep = RateSweep::new(&rates.zip(losses).collect::<Vec<_>>(), 100).unwrap();
        let ours = [sweep.valley(), sweep.steep(), sweep.minimum(), sweep.slide()];
        for (name, rate) in ["valley", "steep", "minimum", "slide"].into_iter().zip(ours) {
            assert_close(rate, fixture(&format!("/sweeps/{case}/{name}")), 1e-6);
        }
    }
}

#[test]
fn metrics_are_scikit_learns() {
    let metrics: [&dyn Metric; 9] = [
        &Accuracy,
        &ErrorRate,
        &TopK(2),
        &Precision,
        &Recall,
        &F1,
        &BalancedAccuracy,
        &RocAuc,
        &LabelAccuracy,
    ];
    for (case, targets) in [
        ("single_label", Targets::Single(fixture("/single_label/targets"))),
        ("multi_label", Targets::Multiple(fixture("/multi_label/targets"))),
    ] {
        let (probabilities, classes) =
            (fixture(&format!("/{case}/probabilities")), fixture(&format!("/{case}/classes")));
        let predictions = Predictions::new(probabilities, targets, classes).unwrap();
        for (name, expected) in fixture::<std::collections::BTreeMap<String, f64>>(&format!("/{case}/scores"))
        {
            let metric = metrics.iter().find(|metric| metric.name() == name).unwrap();
            assert_close(metric.measure(&predictions), expected, 1e-12);
        }
    }
}
