//! Names, folders and configurations.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tapetum::models::{Architecture, Hub, Pretrained};
use tapetum::nn::{Linear, Module, Weights};
use tapetum_tensor::RandomState;

use crate::families::{folder_of, index};
use crate::support::{assert_error, bits};

/// A small network in timm's layout, for two channels and five classes.
pub fn config() -> Value {
    let inputs = json!({"input_size": [2, 32, 48], "mean": [0.25, 0.5], "std": [1.0, 2.0], "license": "mit"});
    json!({"architecture": "small_resnet", "num_classes": 5, "global_pool": "avg", "pretrained_cfg": inputs})
}

pub fn weights() -> Weights {
    Architecture::named("small_resnet").unwrap().untrained(2, 5).weights()
}

fn load(name: &str) -> tapetum::Result<Pretrained> {
    Pretrained::load_from(name, &Hub::new(tempfile::tempdir().unwrap().path()).offline(true))
}

fn load_folder(folder: &Path, config: &Value) -> tapetum::Result<Pretrained> {
    fs::write(folder.join("config.json"), config.to_string()).unwrap();
    load(folder.to_str().unwrap())
}

#[test]
fn a_folder_gives_its_own_weights_and_normalisation() {
    let (folder, weights) = (tempfile::tempdir().unwrap(), weights());
    weights.save(folder.path().join("model.safetensors")).unwrap();
    let random = RandomState::current();
    let pretrained = load_folder(folder.path(), &config()).unwrap();
    assert_eq!(RandomState::current(), random);
    assert_eq!((&pretrained.mean[..], &pretrained.deviation[..]), (&[0.25, 0.5][..], &[1.0, 2.0][..]));
    assert_eq!((pretrained.size, pretrained.licence.as_deref()), ([32, 48], Some("mit")));
    assert_eq!(bits(&pretrained.original().weights()), bits(&weights));

    let classifier = pretrained.classifier(3);
    assert_eq!(classifier.summary(&[2, 2, 32, 48]).unwrap().output, [2, 3]);
    assert!(bits(&weights).starts_with(&bits(&classifier.body.weights())));
}

#[test]
fn what_is_not_implemented_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let changes = [
        (json!({"architecture": "resnet50d"}), r#"a "resnet50d", which is not implemented"#),
        (json!({"architecture": "resnext50_32x4d"}), "resnext50_32x4d"),
        (json!({"architecture": null, "model_type": "resnet"}), "in the layout of transformers"),
        (json!({"architecture": null}), "names no architecture"),
        (json!({"model_args": {"in_chans": 2, "output_stride": 8}}), r#""output_stride" set to 8"#),
        (json!({"global_pool": "max"}), r#""global_pool" set to "max""#),
        (json!({"pretrained_cfg": {"input_size": [3, 8, 8], "mean": [0], "std": [1]}}), "for each channel"),
        (json!({"num_classes": -1}), "damaged"),
        (json!({}), "it has no model.safetensors"),
    ];
    for (change, message) in changes {
        let mut config = config();
        config.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        assert_error(load_folder(folder.path(), &config), &[message]);
    }
    Linear::new(2, 2).weights().save(folder.path().join("model.safetensors")).unwrap();
    assert_error(load_folder(folder.path(), &config()), &["model.safetensors", "is missing", "has no place"]);
}

#[test]
fn settings_that_change_the_function_are_refused_by_name() {
    let (folder, cases) = (tempfile::tempdir().unwrap(), index().cases);
    let changes = [
        ("convnext", "use_grn", json!(true)),
        ("convnext", "dims", json!([8, 16, 0, 8])),
        ("convnext", "drop_path_rate", json!(1.5)),
        ("timm_vit", "global_pool", json!("avg")),
        ("timm_vit", "reg_tokens", json!(4)),
        ("timm_vit", "num_heads", json!(5)),
        ("timm_vit", "depth", json!(0)),
        ("timm_vit", "img_size", json!([4, 32])),
        ("efficientnet", "pad_type", json!("same")),
        ("mobilenetv3_large", "bn_eps", json!(0.001)),
        ("vit", "hidden_act", json!("quick_gelu")),
        ("vit", "head_dim", json!(16)),
        ("vit", "patch_size", json!([8, 4])),
        ("vit", "image_size", json!([40, 80])),
        ("vit", "hidden_size", json!(1_u64 << 40)),
        ("dinov2", "use_swiglu_ffn", json!(true)),
        ("dinov2", "architectures", json!(["Dinov2ForImageClassification"])),
    ];
    for (case, name, value) in changes {
        let mut config = cases[case].0.clone();
        let settings = if config["architecture"].is_null() { &mut config } else { &mut config["model_args"] };
        settings[name] = value.clone();
        assert_error(
            load_folder(folder.path(), &config),
            &[&format!("{name:?} set to {value}"), "not implemented"],
        );
    }
}

#[test]
fn a_preprocessor_gives_the_size_and_the_normalisation_of_values_up_to_one() {
    let folder = folder_of(&index().cases["dinov2"].0);
    let crop = json!({"height": 24, "width": 32});
    let changes = [
        (json!({}), ([48, 48], 0.5, 0.25)),
        (json!({"crop_size": crop, "rescale_factor": 1.0 / 255.0}), ([24, 32], 0.5, 0.25)),
        (json!({"crop_size": crop, "do_center_crop": false, "do_normalize": false}), ([48, 48], 0.0, 1.0)),
        (json!({"size": 16, "rescale_factor": 2.0 / 255.0}), ([16, 16], 0.25, 0.125)),
        (json!({"do_rescale": false}), ([48, 48], 0.5 / 255.0, 0.25 / 255.0)),
    ];
    let (path, name) = (folder.path().join("preprocessor_config.json"), folder.path().to_str().unwrap());
    for (change, expected) in changes {
        let mut file = json!({"image_mean": [0.5, 0.5, 0.5], "image_std": [0.25, 0.25, 0.25], "size": {"shortest_edge": 48}});
        file.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        fs::write(&path, file.to_string()).unwrap();
        let Pretrained { size, mean, deviation, .. } = load(name).unwrap();
        assert_eq!((size, mean[2], deviation[2]), expected);
    }
    fs::remove_file(path).unwrap();
    assert_error(load(name), &["it has no preprocessor_config.json"]);
}

#[test]
fn names_lead_to_the_right_place() {
    let cases = [
        ("resnet34", "timm/resnet34.tv_in1k: config.json is not in"),
        ("resnet18.a1_in1k", "timm/resnet18.a1_in1k: config.json is not in"),
        ("someone/model", "HF_HUB_OFFLINE is set"),
        ("resnet43", r#"unknown architecture "resnet43"; choose from resnet18, resnet34"#),
        ("resnet50d.ra2_in1k", "unknown architecture"),
        ("", "unknown architecture"),
        ("small_resnet", "no pretrained weights"),
        ("dinov2-small", "facebook/dinov2-small: config.json is not in"),
        ("convnext_nano", "give a hub id with timm's tag"),
        ("convnext_nano.in12k", "timm/convnext_nano.in12k: config.json is not in"),
        ("./resnet34", "there is no such folder"),
        ("Cargo.toml", "it is a file"),
        ("src", "it has no config.json"),
    ];
    for (name, message) in cases {
        assert_error(load(name), &[message]);
    }
    assert_eq!(Architecture::named("timm/resnet50.a1_in1k").unwrap().name(), "resnet50");
}
