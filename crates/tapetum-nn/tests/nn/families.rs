//! Each family, built from a configuration and given made-up weights, against timm and transformers.

use std::collections::BTreeMap;
use std::fs;

use serde::Deserialize;
use serde_json::{Value, json};
use tapetum::models::{Architecture, Pretrained, Regularization, StoredModel};
use tapetum::nn::{Freeze, Linear, Mode, Module};
use tapetum_tensor::{Precision, Tensor, no_grad, set_seed};
use tempfile::TempDir;

use crate::support::{
    assert_close, assert_error, bits, cpu, fixture, fixture_path, make_up_weights, noise, photos,
};

#[derive(Deserialize)]
pub struct Index {
    /// A configuration, and the images' height and width.
    pub cases: BTreeMap<String, (Value, [usize; 2])>,
    pub published: Vec<String>,
    parameters: BTreeMap<String, usize>,
}

pub fn index() -> Index {
    serde_json::from_slice(&fs::read(fixture_path("models.json")).unwrap()).unwrap()
}

/// One of each family that is quick to run.
const QUICK: [&str; 6] = ["convnext", "timm_dinov2", "vit", "dinov2", "efficientnet", "mobilenetv3_small"];

/// A folder as its publisher would save it, with made-up weights.
pub fn folder_of(config: &Value) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("config.json"), config.to_string()).unwrap();
    let preprocessor = json!({"image_mean": [0.5, 0.5, 0.5], "image_std": [0.25, 0.25, 0.25], "size": 32});
    fs::write(path("preprocessor_config.json"), preprocessor.to_string()).unwrap();
    let architecture = Architecture::from_config(path("config.json")).unwrap();
    let labels = config["id2label"].as_object().map(|labels| labels.len());
    let mut model = match config["num_classes"].as_u64().map(|classes| classes as usize).or(labels) {
        Some(classes) => architecture.untrained(3, classes),
        None => architecture.body(3),
    };
    make_up_weights(&mut model);
    model.weights().save(path("model.safetensors")).unwrap();
    folder
}

/// The case's model, and four images for it.
fn case(name: &str) -> (Pretrained, Tensor) {
    let (config, [height, width]) = &index().cases[name];
    let pretrained = Pretrained::load(folder_of(config).path().to_str().unwrap()).unwrap();
    let discs = photos(96).slice(2, ..*height).slice(3, ..*width) * 4.0 - 2.0;
    // With this seed, no activation is so near a kink that rounding could change a gradient.
    let seed = fixture("models").under(name)["seed"].item().unwrap() as u32;
    let images = Tensor::concatenate([&discs, &discs], 0) + noise_of(seed, &[4, 3, *height, *width]);
    Tensor::evaluate([&images]).unwrap();
    (pretrained, images)
}

fn noise_of(seed: u32, shape: &[usize]) -> Tensor {
    Tensor::new(&noise(seed, shape.iter().product()), shape)
}

fn predict(model: &dyn Module, images: &Tensor) -> Tensor {
    no_grad(|| model.forward(images, Mode::Eval))
}

/// Made-up weights let the activations grow, so errors are relative to the largest output.
#[track_caller]
fn assert_alike(what: &str, actual: &Tensor, expected: &Tensor, tolerance: f32) {
    let scale = expected.abs().max();
    assert_close(what, &(actual / &scale), &(expected / &scale), tolerance);
}

#[test]
fn outputs_and_gradients_are_upstreams() {
    cpu(Precision::F32).scope(|| {
        for name in index().cases.keys() {
            let ((pretrained, images), expected) = (case(name), fixture("models").under(name));
            let model = pretrained.original();
            assert_alike(name, &predict(&model, &images), &expected["eval"], 1e-5);

            let outputs = model.forward(&images, Mode::Train);
            let gradients = (&outputs * (noise_of(1, outputs.shape()) - 0.5)).sum().backward();
            Tensor::evaluate(gradients.iter()).unwrap();
            assert_alike(name, &outputs, &expected["train"], 1e-4);

            // ResNet-50 has too many ReLUs for any seed to keep clear of all kinks.
            if name == "resnet50" {
                continue;
            }
            // Each row is a gradient's length, and its projection on noise.
            let (parameters, measures) =
                (BTreeMap::from_iter(model.parameters()), expected["gradients"].to_vec().unwrap());
            assert_eq!(2 * parameters.len(), measures.len(), "{name}");
            // Some gradients, such as those of the keys' biases, are zero but for rounding.
            let floor = 1e-6 * measures.iter().copied().fold(0.0, f32::max);
            let directions =
                noise(2, parameters.values().map(|parameter| parameter.elements()).max().unwrap());
            for ((path, parameter), theirs) in parameters.into_iter().zip(measures.chunks(2)) {
                let gradient = gradients.get(parameter).unwrap().to_vec().unwrap();
                let dot = |other: &[f32], shift: f64| -> f64 {
                    gradient
                        .iter()
                        .zip(other)
                        .map(|(&left, &right)| f64::from(left) * (f64::from(right) + shift))
                        .sum()
                };
                let ours = [dot(&gradient, 0.0).sqrt() as f32, dot(&directions, -0.5) as f32];
                let is_close =
                    (0..2).all(|column| (ours[column] - theirs[column]).abs() <= 1e-3 * theirs[0] + floor);
                assert!(is_close, "{name}, gradient of {path}: {ours:?} should be {theirs:?}");
            }
        }
    });
}

#[test]
fn every_size_has_timms_number_of_parameters() {
    let counts = index().parameters;
    assert!(counts.len() > 40);
    for (name, count) in counts {
        assert_eq!(Architecture::named(&name).unwrap().untrained(3, 1000).parameter_count(), count, "{name}");
    }
}

#[test]
fn a_stored_model_gives_the_same_bits_at_any_batch_size() {
    for name in QUICK {
        let (pretrained, images) = case(name);
        let model = pretrained.original();
        let bytes = StoredModel::new(&model, &images.shape()[1..]).unwrap().to_bytes().unwrap();
        let stored = StoredModel::from_bytes(&bytes).unwrap();
        assert_eq!(bits(&stored.weights()), bits(&model.weights()));
        for items in [1, 2, 5] {
            let batch = noise_of(3, &[&[items], &images.shape()[1..]].concat());
            assert_close(name, &stored.run(&batch).unwrap(), &predict(&model, &batch), 0.0);
        }
    }
}

#[test]
fn a_head_that_was_fitted_on_features_goes_into_the_model() {
    let cases = [
        ("resnet18", "fc"),
        ("convnext", "head.fc"),
        ("timm_vit", "head"),
        ("vit", "classifier"),
        ("efficientnet", "classifier"),
        ("mobilenetv3_small", "classifier"),
    ];
    cpu(Precision::F32).scope(|| {
        for (name, classifier) in cases {
            let ((pretrained, images), expected) = (case(name), &fixture("models").under(name)["eval"]);
            let mut head = Linear::new(pretrained.features(), expected.size(1));
            head.load_weights(&pretrained.original().weights().under(classifier)).unwrap();
            assert_alike(name, &predict(&head, &predict(&pretrained.embedder(), &images)), expected, 1e-5);
            assert_alike(name, &predict(&pretrained.with_head(head), &images), expected, 1e-5);
        }
    });
}

#[test]
fn each_has_three_groups_and_freezes_up_to_its_head() {
    for name in QUICK {
        let (pretrained, images) = case(name);
        let (mut original, mut model) = (pretrained.architecture.untrained(3, 7), pretrained.classifier(7));
        assert_eq!([original.groups().count(), model.groups().count()], [3, 3], "{name}");
        assert_eq!(model.summary(images.shape()).unwrap().output, [4, 7]);
        original.freeze(Freeze::Fixed);
        assert_eq!(original.trainable().len(), 2, "{name}");
        model.freeze(Freeze::Fixed);
        let head = model.trainable();
        assert!(head.iter().all(|path| path.starts_with("head.")), "{name}");
        model.freeze_to(1, Freeze::Fixed);
        assert!((head.len() + 1..model.parameters().len()).contains(&model.trainable().len()), "{name}");
    }
}

#[test]
fn dropout_and_stochastic_depth_change_training_only() {
    let none = Regularization::default();
    for name in ["resnet18", "convnext", "timm_vit", "dinov2", "efficientnet", "mobilenetv3_small"] {
        let (pretrained, images) = case(name);
        let outputs = |rates| {
            set_seed(1);
            let model = pretrained.clone().regularize(rates).unwrap().original();
            [Mode::Eval, Mode::Train].map(|mode| no_grad(|| model.forward(&images, mode)).to_vec().unwrap())
        };
        let plain = outputs(none);
        for rates in
            [Regularization { dropout: 0.5, ..none }, Regularization { stochastic_depth: 0.5, ..none }]
        {
            let [evaluated, trained] = outputs(rates);
            assert!(evaluated == plain[0] && trained != plain[1], "{name} with {rates:?}");
        }
    }
}

/// The rates that timm 1.0 gives its blocks.
#[test]
fn stochastic_depth_rises_as_in_timm() {
    for (name, blocks, last) in
        [("convnext_tiny", 18, 0.32), ("vit_tiny", 12, 0.32), ("efficientnet_b0", 9, 0.28)]
    {
        let rates = Regularization { dropout: 0.0, stochastic_depth: 0.32 };
        let printed = Architecture::named(name).unwrap().regularize(rates).body(3).to_string();
        let rate = |line: &str| line.split_once("DropPath(")?.1.strip_suffix(')')?.parse::<f32>().ok();
        let rates = Vec::from_iter(printed.lines().filter_map(rate));
        assert!(
            rates.len() == blocks && rates.is_sorted() && (rates[blocks - 1] - last).abs() < 1e-6,
            "{name}: {rates:?}"
        );
    }
}

#[test]
fn a_size_that_does_not_fit_is_refused_with_one_that_does() {
    let check = |name: &str, size| Architecture::named(name).unwrap().check_size(size);
    assert_error(check("dinov2-small", [224, 100]), &["100x224", "patches of 14 px", "such as 112x224"]);
    assert_error(check("convnext_tiny", [28, 40]), &["40x28", "32 px or more", "such as 40x32"]);
    for architecture in Architecture::ALL {
        let side = architecture.fitting_side(1);
        architecture.check_size([side; 2]).unwrap();
        assert_eq!(architecture.untrained(1, 3).summary(&[2, 1, side, side]).unwrap().output, [2, 3]);
    }
}

#[test]
fn costs_are_the_published_ones() {
    // A transformer's last block runs for the class token alone, which saves a fifteenth of 17.56.
    let cases =
        [("resnet50", 4.09), ("convnext_tiny", 4.45), ("vit_base", 16.35), ("efficientnet_b0", 0.385)];
    for (name, billions) in cases {
        let counted = Architecture::named(name).unwrap().listing().unwrap().multiply_adds as f64 / 1e9;
        assert!((counted / billions - 1.0).abs() < 0.005, "{name}: {counted}");
    }
}
