//! `tapetum models`, and each family from a folder to a trained model.

use serde_json::{Value, json};
use tapetum::data::{DataBlock, Image, Size};
use tapetum::models::Architecture;
use tapetum::{Classifier, Learner};

use super::Scratch;

impl Scratch {
    /// Random weights for `config`, which has no classifier, in the folder `name`.
    pub(super) fn write_body(&self, name: &str, config: &Value) {
        let path = |file: &str| format!("{name}/{file}");
        let preprocessor = json!({"image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5], "size": 64});
        self.write(&path("preprocessor_config.json"), preprocessor.to_string());
        self.write(&path("config.json"), config.to_string());
        let body = Architecture::from_config(self.path(&path("config.json"))).unwrap().body(3);
        body.weights().save(self.path(&path("model.safetensors"))).unwrap();
    }
}

fn timm(name: &str, arguments: Value) -> Value {
    let inputs = json!({"input_size": [3, 64, 64], "mean": [0.5, 0.5, 0.5], "std": [0.5, 0.5, 0.5]});
    json!({"architecture": name, "num_classes": 0, "model_args": arguments, "pretrained_cfg": inputs})
}

pub(super) fn dinov2() -> Value {
    json!({"model_type": "dinov2", "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 16})
}

#[test]
fn the_list_gives_size_cost_and_licence() {
    let scratch = Scratch::new();
    let (table, list) = (scratch.succeed("models").stdout, scratch.json("models"));
    assert!(Architecture::ALL.iter().all(|architecture| table.contains(architecture.name())), "{table}");
    let resnet18 = json!({
        "name": "resnet18", "parameters": 11_176_512, "features": 512, "side": 224,
        "multiply_adds": 1_813_561_344_u64, "weights": "timm/resnet18.tv_in1k", "licence": "bsd-3-clause",
    });
    assert_eq!(list["models"][0], resnet18);
}

#[test]
fn each_family_is_fine_tuned_at_its_own_rate_and_has_heat_maps() {
    let scratch = Scratch::new();
    let families = [
        ("convnext", timm("convnext_tiny", json!({"depths": [1, 1, 1, 1], "dims": [8, 16, 16, 32]})), 2),
        ("vit", timm("vit_tiny_patch16_224", json!({"embed_dim": 48, "depth": 2})), 4),
        ("dinov2", dinov2(), 4),
        ("mobilenet", timm("mobilenetv3_small_050", json!({})), 2),
    ];
    for (name, config, places) in families {
        scratch.write_body(name, &config);
        let rate =
            Architecture::from_config(scratch.path(name).join("config.json")).unwrap().fine_tuning_rate();
        let summary =
            scratch.json(&format!("train data --arch ./{name} --epochs 12 --augment none --out {name}-run"));
        let log = scratch.read(&format!("{name}-run/log.csv"));
        let loss: f64 = log.lines().last().unwrap().split(',').nth(1).unwrap().parse().unwrap();
        assert!(summary["rate"] == rate && loss < 3f64.ln(), "{name}: {log}");
        // A random body as deep as MobileNet's gives little but noise, so only the shallow ones can generalise.
        assert!(name == "mobilenet" || summary["accuracy"].as_f64().unwrap() > 0.9, "{name}: {summary}");

        let classifier = Classifier::load(scratch.path(&format!("{name}-run"))).unwrap();
        let heat_map =
            classifier.heat_map(&Image::open(scratch.path("data/red/red_0.png")).unwrap()).unwrap();
        assert_eq!(heat_map.grid, Size::new(places, places), "{name}");

        let data = DataBlock::images(scratch.path("data")).size(64).load().unwrap();
        assert_eq!(
            Learner::pretrained(data, scratch.path(name).to_str().unwrap()).unwrap().fine_tune_rate,
            rate
        );
    }
}

#[test]
fn a_size_that_the_network_cannot_take_is_refused() {
    let scratch = Scratch::new();
    scratch.write_body("dinov2", &dinov2());
    scratch.refuse("train data --arch ./dinov2 --size 40x32", "patches of 16 px; give a size such as 48x32");
    scratch.refuse("train data --arch convnext_tiny --from-scratch", "32 px or more");
    scratch.refuse("bench --arch facebook/dinov2-small --size 100", "such as 112x112");
}
