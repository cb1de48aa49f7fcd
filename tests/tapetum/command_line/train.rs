//! `demo`, `train`, `check`, `evaluate` and `bench`.

use std::fs;

use serde_json::json;
use tapetum::models::Architecture;
use tapetum::prelude::*;

use super::{Outcome, QUICK, Scratch};
use crate::support::{COLOURS, tinted, write_tinted};

#[test]
fn the_demo_learns_with_no_data_and_no_network() {
    let scratch = Scratch::new();
    let summary = scratch.json("demo");
    assert!(summary["accuracy"].as_f64().unwrap() >= 0.85, "{summary}");
    assert_eq!([&summary["train_items"], &summary["valid_items"]], [6000, 1000]);
    assert_eq!(Classifier::load(scratch.path("runs/demo")).unwrap().classes()[9], "Ankle boot");
}

#[test]
fn a_run_reports_on_stdout_and_evaluates_to_the_same_figure() {
    let scratch = Scratch::new();
    let Outcome { stdout, stderr, .. } = scratch.succeed(&format!("train data {QUICK} --out run"));
    assert!(stdout.ends_with("accuracy 1.0000 on 12 validation images\n"), "{stdout}");
    assert!(
        stderr.contains("epoch  train_loss  valid_loss  accuracy") && !stderr.contains('\x1b'),
        "{stderr}"
    );
    assert_eq!(scratch.read("run/log.csv").lines().count(), 7);

    let scores = scratch.json("evaluate run data");
    assert_eq!([&scores["valid_items"], &scores["trained_on"]], [12, 48]);
    assert_eq!([&scores["accuracy"], &scores["classes"]], [&json!(1.0), &json!(COLOURS)]);

    fs::copy(scratch.path("run/model.safetensors"), scratch.path("alone.safetensors")).unwrap();
    assert!(
        scratch
            .succeed("evaluate alone.safetensors data")
            .stdout
            .contains("images that it trained on count too")
    );
}

#[test]
fn one_seed_gives_one_model_on_any_number_of_threads() {
    let scratch = Scratch::new();
    let model = |flags: &str| {
        let summary =
            scratch.json(&format!("train data --arch small_resnet --epochs 1 --batch-size 8 {flags}"));
        fs::read(scratch.path(summary["model"].as_str().unwrap())).unwrap()
    };
    let first = model("--threads 1");
    assert!(first == model("--threads 3") && first != model("--seed 1"));
    assert!(scratch.path("runs/train-3").is_dir());
}

#[test]
fn every_training_flag_changes_the_model() {
    let scratch = Scratch::new();
    let flags = [
        "--seed 0",
        "--lr 0.01",
        "--augment trivial",
        "--augment shift",
        "--flip all",
        "--mixup",
        "--cutmix",
        "--label-smoothing 0.1",
        "--clip 0.01",
        "--accumulate 2",
        "--ema 0.9",
        "--keep-best",
        "--balanced",
        "--size 8x10",
        "--train-all",
    ];
    let mut weights = Vec::new();
    for flags in flags {
        scratch.succeed(&format!(
            "train data --arch small_resnet --epochs 1 --batch-size 16 --out run --overwrite {flags}"
        ));
        let model = Classifier::load(scratch.path("run")).unwrap();
        let own = model.model().weights().values().next().unwrap().to_vec().unwrap();
        assert!(!weights.contains(&own), "{flags}");
        weights.push(own);
    }
}

#[test]
fn pretrained_weights_come_from_a_folder_with_their_own_size_and_normalisation() {
    let scratch = Scratch::new();
    let inputs = json!({"input_size": [3, 16, 16], "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.2, 0.2]});
    scratch.write(
        "weights/config.json",
        json!({"architecture": "resnet18", "num_classes": 2, "pretrained_cfg": inputs}).to_string(),
    );
    let weights = Architecture::named("resnet18").unwrap().untrained(3, 2).weights();
    weights.save(scratch.path("weights/model.safetensors")).unwrap();

    assert_eq!(scratch.json("train data --arch ./weights --epochs 1 --out run")["epochs"], 2);
    let description = Classifier::load(scratch.path("run")).unwrap().description().clone();
    assert_eq!(
        (description.preprocess.size, description.normalization.mean),
        (16.into(), vec![0.5, 0.4, 0.3])
    );
    assert_eq!(description.pretrained_from.as_deref(), Some("./weights"));
}

#[test]
fn choices_are_made_on_images_that_are_not_reported() {
    let scratch = Scratch::new();
    let summary = scratch.json(&format!("train data {QUICK} --patience 2 --lr auto"));
    assert_eq!([&summary["train_items"], &summary["valid_items"]], [44, 12]);
    assert_ne!(summary["rate"], 0.003);
}

#[test]
fn training_on_everything_reports_no_accuracy() {
    let summary = Scratch::new().json(&format!("train data {QUICK} --train-all"));
    assert_eq!(
        [&summary["train_items"], &summary["valid_items"], &summary["accuracy"]],
        [&json!(60), &json!(0), &json!(null)]
    );
}

#[test]
fn a_test_set_is_scored_and_skewed_classes_lead_with_balanced_accuracy() {
    let scratch = Scratch::new();
    write_tinted(&scratch.path("sets/train"));
    for (set, class, count) in [("valid", 0, 9), ("valid", 2, 2), ("test", 1, 4)] {
        for index in 0..count {
            scratch.write(
                &format!("sets/{set}/{}/{index}.png", COLOURS[class]),
                tinted(&[class], 100 + index).to_png(),
            );
        }
    }
    let stdout = scratch.succeed(&format!("train sets {QUICK}")).stdout;
    let lines: Vec<&str> = stdout.lines().skip(1).collect();
    assert!(lines[0].starts_with("balanced accuracy 1.0000"), "{stdout}");
    assert_eq!(
        lines[1..],
        ["  recall 1.0000  blue (9)", "  recall 1.0000  red (2)", "accuracy 1.0000 on 4 test images"]
    );
}

#[test]
fn several_labels_go_from_the_table_through_to_the_predictions() {
    let scratch = Scratch::new();
    let mut table = "file,labels\n".to_owned();
    for index in 0..96 {
        let colours: Vec<usize> = (0..3).filter(|colour| index >> colour & 1 == 1).collect();
        scratch.write(&format!("tags/{index}.png"), tinted(&colours, index).to_png());
        table += &format!(
            "{index}.png,{}\n",
            colours.iter().map(|&colour| COLOURS[colour]).collect::<Vec<_>>().join("+")
        );
    }
    scratch.write("tags/labels.csv", table);
    assert_eq!(
        scratch.json(&format!("train tags/labels.csv {QUICK} --label-separator + --out run"))["accuracy"],
        1.0
    );
    assert_eq!(scratch.json("evaluate run tags/labels.csv")["f1"], 1.0);
    let predictions = &scratch.json("predict run tags/5.png tags/8.png")["predictions"];
    assert_eq!([&predictions[0]["label"], &predictions[1]["label"]], ["blue+red", ""]);
}

#[test]
fn a_damaged_image_is_named_and_left_out_unless_the_run_is_strict() {
    let scratch = Scratch::new();
    scratch.write("data/red/red_99.png", &tinted(&[2], 99).to_png()[..90]);
    let report = scratch.json(r"check data --label-regex (.+)_\d+");
    assert_eq!([&report["train_items"], &report["valid_items"]], [48, 12]);
    assert_eq!(
        [&report["problems"][0]["kind"], &report["problems"][0]["path"]],
        ["unreadable", "data/red/red_99.png"]
    );
    assert!(scratch.succeed(&format!("train data {QUICK}")).stderr.contains("red_99.png"));
    scratch.refuse(&format!("train data {QUICK} --strict"), "red_99.png");
}

#[test]
fn bench_times_both_steps_and_profiles_them() {
    let scratch = Scratch::new();
    let line =
        |mode: &str| format!("bench --arch small_resnet --size 16 --batch-size 4 --steps 2 --mode {mode}");
    for mode in ["train", "predict"] {
        assert!(scratch.json(&line(mode))["images_per_second"].as_f64().unwrap() > 0.0);
    }
    let profile = scratch.succeed(&line("train --profile")).stderr;
    assert!(profile.contains("GFLOP/s") && profile.lines().count() > 10, "{profile}");
}

#[test]
#[ignore = "needs hub weights, and Oxford-IIIT Pet in TAPETUM_TEST_DATA"]
fn a_pretrained_resnet_learns_three_breeds() {
    let pets = std::path::Path::new(&std::env::var_os("TAPETUM_TEST_DATA").unwrap()).join("pets/labels.csv");
    let block = DataBlock::images(pets).classes(["Bengal", "beagle", "pug"]).size(128).batch_size(32);
    let data = block.augment(Augment::standard()).load().unwrap();
    let mut learner = Learner::pretrained(data, "resnet18").unwrap().metric(Accuracy).quiet();
    learner.fine_tune(1).unwrap();
    assert!(learner.recorder.last("accuracy").unwrap() > 0.93, "{:?}", learner.recorder.epochs);
}

#[test]
fn a_few_steps_on_little_data_give_a_model_that_predicts_what_it_learned() {
    let scratch = Scratch::new();
    let few = scratch.json("train data --arch small_resnet --augment none --epochs 5 --batch-size 64");
    assert_eq!(few["accuracy"], 1.0);
    let default = scratch.succeed("train data --arch small_resnet --augment none");
    assert!(default.stderr.contains("in batches of 8"), "{}", default.stderr);
}
