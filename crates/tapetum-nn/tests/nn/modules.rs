//! The derive macro, and the methods that come with it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::env;
use std::panic::{self, AssertUnwindSafe};
use std::process::Command;

use tapetum::models::{BodyAndHead, ResNet, ResNetLayout, fastai_head};
use tapetum::nn::{
    BatchNorm, Conv2d, Freeze, Groups, Linear, Mode, Module, Parameter, Relu, Statistic, sequential,
};
use tapetum::optim::{Optimizer, Sgd};
use tapetum_tensor::Tensor;

use crate::support::{assert_error, bits};

#[derive(Clone, Module)]
struct Pair<T>(T, Option<T>);

#[derive(Clone, Module)]
struct Everything {
    scale: Parameter,
    seen: Statistic,
    width: usize,
    #[module(skip)]
    _order: std::cmp::Ordering,
    r#box: Box<Linear>,
    list: Vec<[Pair<Linear>; 1]>,
    named: BTreeMap<String, Box<dyn Module>>,
    #[module(rename = "bn")]
    norm: BatchNorm,
    #[module(flatten)]
    last: Linear,
}

impl Module for Everything {
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        self.norm.forward(&self.r#box.forward(input, mode), mode) * &self.scale
    }
}

fn everything() -> Everything {
    let linear = || Linear::new(2, 2).no_bias();
    Everything {
        scale: Parameter::new(Tensor::ones(&[2])),
        seen: Statistic::new(Tensor::zeros(&[1])),
        width: 2,
        _order: std::cmp::Ordering::Less,
        r#box: Box::new(linear()),
        list: vec![[Pair(linear(), None)], [Pair(linear(), Some(linear()))]],
        named: [("inner".into(), Box::new(sequential![Relu, linear()]) as _)].into(),
        norm: BatchNorm::new(2),
        last: linear(),
    }
}

fn names<T>(slots: Vec<(String, T)>) -> String {
    slots.into_iter().map(|(name, _)| name).collect::<Vec<_>>().join(" ")
}

#[test]
fn slots_have_pytorchs_names_in_the_order_of_the_fields() {
    let mut model = everything();
    let expected = "scale box.weight list.0.0.0.weight list.1.0.0.weight list.1.0.1.weight named.inner.1.weight \
                    bn.weight bn.bias weight";
    assert_eq!(names(model.parameters()), expected);
    assert_eq!(names(model.parameters_mut()), expected);
    assert_eq!(names(model.statistics()), "seen bn.running_mean bn.running_var");
}

#[test]
#[should_panic(expected = "two weights are named `weight`")]
fn two_slots_cannot_share_a_name() {
    #[derive(Clone, Module)]
    struct Clash(#[module(flatten)] Linear, #[module(rename = "weight")] Parameter);

    impl Module for Clash {
        fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
            self.0.forward(input, mode) * &self.1
        }
    }

    Clash(Linear::new(2, 2), Parameter::new(Tensor::ones(&[2]))).weights();
}

#[test]
fn a_model_prints_as_its_layers() {
    let expected = "\
Everything
  box: Linear(2 → 2, no bias)
  list.0.0: Pair
    0: Linear(2 → 2, no bias)
  list.1.0: Pair
    0: Linear(2 → 2, no bias)
    1: Linear(2 → 2, no bias)
  named.inner: Sequential
    0: Relu
    1: Linear(2 → 2, no bias)
  bn: BatchNorm(2)";
    assert_eq!(everything().to_string(), expected);
}

#[test]
fn the_summary_shows_layers_that_forward_never_uses() {
    let rows = everything().summary(&[5, 2]).unwrap().rows;
    let used = rows.iter().filter(|row| row.output.is_some()).map(|row| (&*row.name, &*row.layer));
    assert_eq!(
        Vec::from_iter(used),
        [("", "Everything"), ("box", "Linear(2 → 2, no bias)"), ("bn", "BatchNorm(2)")]
    );
    assert_eq!(rows.len(), 7);
}

#[test]
fn training_a_clone_leaves_the_original_alone() {
    let original: Box<dyn Module> = Box::new(everything());
    let (before, mut clone) = (bits(&original.weights()), original.clone());
    let loss = clone.forward(&Tensor::rand(&[4, 2]), Mode::Train).exp().sum();
    Sgd::new(0.1).step(&mut clone, &loss.backward()).unwrap();
    assert_eq!(bits(&original.weights()), before);
    assert_ne!(bits(&clone.weights()), before);
    assert_eq!(clone.downcast_ref::<Everything>().map(|model| model.width), Some(2));
}

#[test]
fn a_resnet_freezes_in_fastais_three_groups() {
    let mut model = BodyAndHead::new(ResNet::body(ResNetLayout::RESNET18, 3), fastai_head(512, 5));
    assert_eq!(model.groups(), Groups::split_before(["body.layer3", "head"]));
    let all = model.trainable();
    let from = |first: &str| all[all.iter().position(|name| name == first).unwrap()..].to_vec();

    model.freeze(Freeze::Fixed);
    assert_eq!(model.trainable(), from("head.2.weight"));
    model.freeze_to(1, Freeze::Fixed);
    assert_eq!(model.trainable(), from("body.layer3.0.conv1.weight"));
    model.freeze(Freeze::NormsAdapt);
    let adapts = |name: &&String| ["head.", ".bn", "downsample.1"].iter().any(|part| name.contains(part));
    assert_eq!(model.trainable(), Vec::from_iter(all.iter().filter(adapts).cloned()));
    assert!(model.statistics().iter().all(|(_, statistic)| !statistic.is_frozen()));
    model.unfreeze();
    assert_eq!(model.trainable(), all);
}

#[test]
#[should_panic(expected = "a group starts at `bo`")]
fn a_group_must_start_at_a_whole_name() {
    let mut optimizer = Sgd::new(0.1).with_groups(Groups::split_before(["bo"]), &[0.1]);
    let _ = optimizer.step(&mut everything(), &Default::default());
}

#[test]
fn loading_is_strict_and_all_or_nothing() {
    let mut model = sequential![Linear::new(2, 3), Linear::new(3, 4)];
    let before = bits(&model.weights());
    let other = sequential![Linear::new(2, 3).no_bias(), Linear::new(3, 5), BatchNorm::new(5)];
    let faults = [
        r#""1.bias" is [5] and should be [4] (and 1 more)"#,
        r#""0.bias" is missing"#,
        r#""2.bias" has no place in it (and 3 more)"#,
    ];
    assert_error(model.load_weights(&other.weights()), &faults);
    assert_eq!(bits(&model.weights()), before);
}

#[test]
fn loading_keeps_what_is_frozen_frozen() {
    let mut model = sequential![Linear::new(2, 3), Linear::new(3, 4).no_bias()];
    model[0].freeze_all(Freeze::Fixed);
    model.load_weights(&model.weights()).unwrap();
    assert_eq!(model.trainable(), ["1.weight"]);
}

#[test]
fn a_shape_error_inside_a_sequence_points_at_the_callers_line() {
    thread_local!(static PLACE: Cell<(String, u32)> = Cell::default());
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        PLACE.set(panic.location().map(|place| (place.file().into(), place.line())).unwrap_or_default());
        report(panic);
    }));
    let model = sequential![Relu, sequential![Conv2d::new(3, 8, 3)]];
    let (forward, line) = (|| model.forward(&Tensor::zeros(&[2, 1, 5, 5]), Mode::Eval), line!());
    let message = panic::catch_unwind(AssertUnwindSafe(forward)).unwrap_err().downcast::<String>().unwrap();
    assert!(message.contains("[2, 1, 5, 5] and [8, 3, 3, 3]"), "{message}");
    assert_eq!(PLACE.take(), (file!().into(), line));
}

#[test]
fn a_shape_error_inside_a_sequence_names_the_layer_and_where_it_was_listed() {
    let test = "modules::a_shape_error_inside_a_sequence_points_at_the_callers_line";
    let output = Command::new(env::current_exe().unwrap()).args([test, "--exact", "--nocapture"]).output();
    let notes = String::from_utf8(output.unwrap().stderr).unwrap();
    for layer in ["layer 0, Conv2d(3 → 8, 3×3)", "layer 1, Sequential"] {
        let note = format!("[2, 1, 5, 5] went into {layer}, of the sequence made at {}:", file!());
        assert!(notes.contains(&note), "{notes}");
    }
}
