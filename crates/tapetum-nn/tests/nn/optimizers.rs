//! What a step guarantees, and an optimizer's state.

use std::cell::RefCell;

use tapetum::nn::{Freeze, Groups, Init, Linear, Mode, Module, Weights, cross_entropy};
use tapetum::optim::{Adam, AdamW, Optimizer, Sgd, State, Update, WeightAverage};
use tapetum_tensor::graph::Graph;
use tapetum_tensor::{Gradients, Tensor, Trace, no_grad};

use crate::support::{assert_close, assert_error, bits, noise};
use crate::training::Network;

fn gradients_for(model: &Network, labels: [i32; 2]) -> Gradients {
    let logits = model.forward(&Tensor::new(&noise(0, 384), &[2, 3, 8, 8]), Mode::Train);
    cross_entropy(&logits, &Tensor::from_integers(&labels, &[2])).backward()
}

fn step(optimizer: &mut dyn Optimizer, model: &mut Network) -> tapetum::Result<()> {
    let gradients = gradients_for(model, [0, 2]);
    optimizer.step(model, &gradients)
}

fn parameters(model: &Network) -> Weights {
    model.parameters().into_iter().map(|(name, parameter)| (name, parameter.detach())).collect()
}

#[test]
fn gradients_that_match_no_parameter_are_an_error() {
    let (mut model, mut optimizer) = (Network::default(), Sgd::new(0.1));
    let used = gradients_for(&model, [0, 1]);
    optimizer.step(&mut model, &used).unwrap();
    let of_a_clone = gradients_for(&model.clone(), [0, 1]);
    let unrecorded = no_grad(|| gradients_for(&model, [0, 1]));
    for gradients in [used, of_a_clone, unrecorded] {
        assert_error(optimizer.step(&mut model, &gradients), &["no gradient matches"]);
    }
    model.freeze_all(Freeze::Fixed);
    assert_error(step(&mut optimizer, &mut model), &["no gradient matches"]);
}

#[test]
fn a_failed_step_changes_neither_the_model_nor_the_moments() {
    let (mut model, mut optimizer) = (Network::default(), Adam::new(0.1));
    step(&mut optimizer, &mut model).unwrap();
    let before = [bits(&model.weights()), bits(&optimizer.state().tensors())];
    let gradients = gradients_for(&model, [0, 3]);
    assert_error(optimizer.step(&mut model, &gradients), &["index 3 is out of range"]);
    assert_eq!([bits(&model.weights()), bits(&optimizer.state().tensors())], before);
    step(&mut optimizer, &mut model).unwrap();
}

#[test]
fn rates_must_fit_the_groups() {
    let (mut model, mut optimizer) = (Network::default(), Sgd::new(f64::NAN));
    assert_error(step(&mut optimizer, &mut model), &["the learning rate is NaN"]);
    optimizer.set_rates(&[0.1; 3]);
    assert_error(step(&mut optimizer, &mut model), &["3 learning rates for 2 parameter groups"]);
}

#[test]
fn an_optimizer_may_have_groups_of_its_own() {
    let mut model = Network::default();
    let before = bits(&parameters(&model));
    let groups = Groups::split_before(["first", "second"]);
    step(&mut Sgd::new(0.0).with_groups(groups, &[0.0, 0.1, 0.0]), &mut model).unwrap();
    let changed = bits(&parameters(&model)).into_iter().filter(|weight| !before.contains(weight));
    assert_eq!(
        Vec::from_iter(changed.map(|weight| weight.0)),
        ["first.0.weight", "first.1.bias", "first.1.weight"]
    );
}

#[test]
fn a_saved_state_resumes_exactly_and_a_cleared_one_starts_again() {
    let (mut model, mut optimizer) = (Network::default(), AdamW::new(0.01));
    (0..3).for_each(|_| step(&mut optimizer, &mut model).unwrap());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("optimizer.safetensors");
    optimizer.state().tensors().save(&path).unwrap();
    let after_a_step = |mut optimizer: AdamW| {
        let mut model = model.clone();
        step(&mut optimizer, &mut model).unwrap();
        bits(&model.weights())
    };

    let mut resumed = AdamW::new(0.01);
    let fresh = after_a_step(resumed.clone());
    resumed.state_mut().load_tensors(&Weights::load(&path).unwrap()).unwrap();
    assert_eq!(after_a_step(resumed.clone()), after_a_step(optimizer));
    assert_ne!(after_a_step(resumed.clone()), fresh);
    resumed.clear();
    assert_eq!(after_a_step(resumed), fresh);
}

#[test]
fn the_state_of_something_else_is_refused() {
    let (mut model, mut adam, mut sgd) = (Network::default(), Adam::new(0.01), Sgd::new(0.1).momentum(0.9));
    step(&mut adam, &mut model).unwrap();
    assert_error(sgd.state_mut().load_tensors(&model.weights()), &["not part of an optimizer's state"]);
    sgd.state_mut().load_tensors(&adam.state().tensors()).unwrap();
    assert_error(step(&mut sgd, &mut model), &["another model or optimizer"]);
}

/// Keeps the graph behind each update.
struct Watched(AdamW, RefCell<Vec<Graph>>);

impl Optimizer for Watched {
    fn state(&self) -> &State {
        self.0.state()
    }

    fn state_mut(&mut self) -> &mut State {
        self.0.state_mut()
    }

    fn moments(&self) -> &'static [&'static str] {
        self.0.moments()
    }

    fn update(&self, update: Update) -> Tensor {
        let value = self.0.update(update);
        self.1.borrow_mut().push(Trace::new(&[&value]).graph);
        value
    }
}

#[test]
fn every_step_records_the_same_graph_whatever_the_schedule() {
    let (mut model, mut optimizer) = (Network::default(), Watched(Adam::fastai(0.0), RefCell::default()));
    let [first, second, third] = [(0.0, 0.9), (1.0, 0.0), (1e-3, 0.5)].map(|(rate, momentum)| {
        optimizer.set_rate(rate);
        optimizer.set_momentum(momentum);
        step(&mut optimizer, &mut model).unwrap();
        optimizer.1.take()
    });
    assert!(first.len() == model.parameters().len() && first == second && second == third);
}

#[test]
fn the_average_is_the_weighted_mean_of_what_it_saw() {
    let (mut model, mut average) = (Linear::new(2, 2), WeightAverage::new(0.5));
    for value in [7.0, 14.0, 28.0] {
        model.weight.initialize(Init::Constant(value));
        average.update(&model).unwrap();
    }
    assert_close("weight", &average.weights["weight"], &Tensor::full(&[2, 2], 1.0 + 4.0 + 16.0), 1e-6);
    assert_eq!(average.weights["bias"].id(), model.weights()["bias"].id());
    assert_error(average.update(&Linear::new(2, 3)), &["do not fit"]);
}
