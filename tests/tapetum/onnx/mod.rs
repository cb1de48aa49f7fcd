//! Exported models, run by ONNX Runtime beside our own interpreter.

mod operations;
mod whole_models;

use std::io::{Seek, Write};
use std::process::Command;

use serde::Deserialize;
use serde_json::json;
use tapetum::data::{Channels, Classes, Image, Preprocess, Random, Size};
use tapetum::nn::Lambda;
use tapetum::prelude::*;
use tapetum::{DataType, Description, RandomState};

use crate::support::assert_refused;

/// Rounding in `f32`, on probabilities.
const ROUNDING: f32 = 1e-5;

struct Case {
    name: String,
    classifier: Classifier,
    batches: Vec<Vec<Image>>,
    tolerance: f32,
}

#[derive(Deserialize)]
struct Answer {
    operators: Vec<String>,
    probabilities: Vec<Vec<f32>>,
}

/// A classifier with a class for each output of `model`, whose input runs from -1 to 1.
fn classifier(model: &dyn Module, preprocess: Preprocess, is_multi_label: bool) -> Classifier {
    let halves = vec![0.5; preprocess.channels.count()];
    let normalization = Normalization { mean: halves.clone(), deviation: halves };
    let pixels = Tensor::placeholder(&preprocess.batch_shape(1), DataType::Byte);
    let outputs = model.forward(&normalization.apply(&pixels), Mode::Eval).size(1);
    let classes = Classes::new((0..outputs).map(|class| class.to_string())).unwrap();
    let mut description = Description::new(classes, preprocess, normalization);
    description.is_multi_label = is_multi_label;
    Classifier::new(model, description).unwrap()
}

fn noise(images: usize, size: impl Into<Size>) -> Vec<Image> {
    let size = size.into();
    let image = |index| {
        let mut pixels = vec![0; 3 * size.area()];
        Random::new(size.area() as u64, images as u64, index as u64).fill(&mut pixels);
        Image::from_pixels(size, Channels::Rgb, pixels).unwrap()
    };
    (0..images).map(image).collect()
}

/// Moves every weight and statistic off its initial value, at which a wrongly folded norm would not show.
fn disturbed<Model: Module>(mut model: Model) -> Model {
    let mut weights = model.weights();
    for (name, weight) in weights.iter_mut() {
        let change = Tensor::rand(weight.shape());
        let spread = if weight.rank() > 1 { 0.02 } else { 0.4 };
        *weight = &*weight + if name.ends_with("running_var") { change } else { (change - 0.5) * spread };
    }
    model.load_weights(&weights).unwrap();
    model
}

/// Checks each case's file and its answers, and returns the operators after its preprocessing.
fn compare(cases: &[Case], device: &Device) -> Vec<Vec<String>> {
    let (folder, mut jobs) = (tempfile::tempdir().unwrap(), tempfile::tempfile().unwrap());
    let job = |case: &Case| {
        let model = folder.path().join(format!("{}.onnx", case.name));
        case.classifier.export_onnx(&model).unwrap();
        let batch = |images: &Vec<Image>| {
            let pixels = Vec::from_iter(images.iter().map(Image::pixels)).concat();
            json!({ "shape": [images.len(), images[0].height(), images[0].width(), 3], "pixels": pixels })
        };
        json!({ "model": model, "batches": Vec::from_iter(case.batches.iter().map(batch)) })
    };
    jobs.write_all(json!(Vec::from_iter(cases.iter().map(job))).to_string().as_bytes()).unwrap();
    jobs.rewind().unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/run_onnx.py");
    let output = Command::new("python3").arg(script).stdin(jobs).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let answers: Vec<Answer> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(answers.len(), cases.len());

    for (case, answer) in cases.iter().zip(&answers) {
        for (images, theirs) in case.batches.iter().zip(&answer.probabilities) {
            let ours = device.scope(|| case.classifier.predict_batch(images)).unwrap();
            let ours: Vec<f32> = ours.into_iter().flat_map(|prediction| prediction.probabilities).collect();
            let gap = ours.iter().zip(theirs).map(|(ours, theirs)| (ours - theirs).abs()).fold(0.0, f32::max);
            let what = format!("{}, on {} of {}", case.name, images.len(), images[0].size());
            assert!(ours.len() == theirs.len() && gap <= case.tolerance, "{what}: off by {gap}");
            assert!(ours.iter().any(|&other| other != ours[0]), "{what}: the answers show nothing");
        }
    }
    answers.into_iter().map(|answer| answer.operators).collect()
}

#[test]
fn an_operation_that_onnx_lacks_is_named() {
    // The same draw each time can be stored, and its size follows the batch's.
    let model = Lambda::new(|images| {
        RandomState { seed: 1, draws: 0 }.restore();
        (images + Tensor::rand(images.shape())).flatten(1)
    });
    assert_refused(
        classifier(&model, Preprocess::new(2), false).to_onnx(),
        "lacks its operation \"uniform\"",
    );
}
