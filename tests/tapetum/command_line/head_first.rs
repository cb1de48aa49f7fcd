//! The default recipe: a head on stored features, then fine-tuning, within a budget.

use serde_json::Value;
use tapetum::data::{Channels, Image, Random, Size};
use tapetum::prelude::*;

use super::Scratch;
use super::honesty::faint;
use super::resume::RESULTS;
use crate::support::{COLOURS, tinted};

const FAINT: &str = "train faint --arch ./weights --size 8";

impl Scratch {
    /// With weights, and enough images in `faint` to compare two models on. A head on those weights gets many wrong.
    pub(super) fn with_faint_images() -> Self {
        let scratch = Self::new();
        scratch.write_weights();
        for seed in 0..700 {
            scratch.write(&format!("faint/{}/{seed}.png", seed % 2), faint(seed % 2 == 1, seed).to_png());
        }
        scratch
    }

    fn has_its_first_body(&self, run: &str) -> bool {
        let [first, saved] =
            ["weights", run].map(|folder| nn::Weights::load(self.path(folder).join("model.safetensors")));
        let (first, body) = (first.unwrap(), saved.unwrap().under("body"));
        assert!(!body.is_empty());
        body.iter().all(|(name, weight)| weight.to_vec() == first[name].to_vec())
    }
}

fn accuracy(summary: &Value) -> f64 {
    summary["accuracy"].as_f64().unwrap()
}

#[test]
fn little_data_gets_a_head_alone_whose_report_names_a_wrong_label() {
    let scratch = Scratch::new();
    scratch.write_weights();
    for index in 0..20 {
        scratch.write(&format!("more/valid/red/{index}.png"), tinted(&[2], 50 + index).to_png());
    }
    scratch.write("data/red/slip.png", tinted(&[0], 99).to_png());
    std::fs::rename(scratch.path("data"), scratch.path("more/train")).unwrap();
    let outcome = scratch.succeed("train more --arch ./weights --out run --json");
    let summary: Value = serde_json::from_str(&outcome.stdout).unwrap();
    for words in ["one pass over 61 images", "too little data", "expected to take"] {
        assert!(outcome.stderr.contains(words), "{}", outcome.stderr);
    }
    assert!(accuracy(&summary) > 0.9 && summary["method"] == "head_first" && summary["head_only"] == true);
    assert!(scratch.has_its_first_body("run") && scratch.run_files("run") == RESULTS);
    assert_eq!(scratch.json("evaluate run more")["accuracy"], summary["accuracy"]);
    assert!(scratch.read("run/suspects.csv").contains("slip.png,train,red,blue"));
    assert_eq!(scratch.json("train more --arch ./weights --keep-best")["epochs"], 0);
    scratch.refuse("train more --arch small_resnet --head-only", "needs pretrained weights");
}

#[test]
fn evidence_at_the_edge_of_a_wide_photo_counts() {
    let scratch = Scratch::new();
    scratch.write_weights();
    for seed in 0..200 {
        let mut random = Random::new(seed as u64, 0, 0);
        let level = |byte: usize| {
            let is_marked = byte / 3 % 64 < 12 && byte % 3 == seed % 2;
            random.up_to(60) as u8 + if is_marked { 190 } else { 0 }
        };
        let image = Image::from_pixels((64, 16), Channels::Rgb, (0..64 * 16 * 3).map(level).collect());
        scratch.write(&format!("wide/{}/{seed}.png", seed % 2), image.unwrap().to_png());
    }
    let whole = scratch.json("train wide --arch ./weights --out run");
    let cropped = scratch.json("train wide --arch ./weights --size 12 --resize crop");
    assert!(accuracy(&whole) > 0.95 && accuracy(&cropped) < 0.8, "{whole}\n{cropped}");
    assert_eq!(
        Classifier::load(scratch.path("run")).unwrap().description().preprocess.size,
        Size::new(24, 8)
    );
}

#[test]
fn a_head_learns_several_labels_for_an_image() {
    let scratch = Scratch::new();
    scratch.write_weights();
    let mut table = "file,labels\n".to_owned();
    for seed in 0..210 {
        let colours = Vec::from_iter((0..3).filter(|colour| (1 + seed % 7) >> colour & 1 == 1));
        scratch.write(&format!("several/{seed}.png"), tinted(&colours, seed).to_png());
        table += &format!(
            "{seed}.png,{}\n",
            Vec::from_iter(colours.iter().map(|&colour| COLOURS[colour])).join("|")
        );
    }
    scratch.write("several/labels.csv", table);
    let summary = scratch.json("train several/labels.csv --arch ./weights --label-separator |");
    assert!(accuracy(&summary) > 0.9, "{summary}");
}

#[test]
fn fine_tuning_is_kept_only_if_it_beats_the_head() {
    let scratch = Scratch::with_faint_images();
    let tuned = scratch.json(&format!("{FAINT} --augment none --lr 0.02 --out tuned"));
    assert!(tuned["head_only"] == false && !scratch.has_its_first_body("tuned"), "{tuned}");
    let head = scratch.json(&format!("{FAINT} --head-only --out head"));
    assert!(accuracy(&tuned) > accuracy(&head), "{tuned}\n{head}");
    for rate in ["300", "1e30"] {
        let outcome = scratch.succeed(&format!("{FAINT} --lr {rate} --out wild --overwrite"));
        assert!(outcome.stderr.contains("the first model stays"), "{}", outcome.stderr);
        assert!(scratch.bytes("wild/model.safetensors") == scratch.bytes("head/model.safetensors"));
    }
}

#[test]
fn a_usable_model_is_on_disk_while_fine_tuning_goes_on_and_never_replaces_a_finished_one() {
    let scratch = Scratch::with_faint_images();
    let line = format!("{FAINT} --time 1h --batch-size 4 --out run");
    scratch.stop(&line, "KILL");
    let first = scratch.json("evaluate run faint");
    assert!(accuracy(&first) > 0.6 && first["trained_on"] == 560, "{first}");
    assert_eq!(scratch.bytes("run/thumbnails.bin").len(), 560 * 256);
    scratch.refuse(&line, "unfinished run");

    scratch.succeed(&format!("{FAINT} --head-only --seed 1 --out run --overwrite"));
    let finished = scratch.bytes("run/model.safetensors");
    scratch.stop(&format!("{line} --overwrite"), "TERM");
    assert!(scratch.bytes("run/model.safetensors") == finished);
    assert_eq!(scratch.json("evaluate run/checkpoint-model.safetensors faint")["trained_on"], 560);
    assert_eq!(scratch.json(&format!("{line} --resume"))["epochs"], 10);
    assert_eq!(scratch.run_files("run"), RESULTS);
}

#[test]
fn kills_in_any_stage_resume_to_the_same_model() {
    let line = format!("{FAINT} --augment none --lr 0.02 --batch-size 100 --checkpoint-every 0s");
    Scratch::with_faint_images().check_kills(&line, 8);
}

#[test]
fn a_budget_that_cannot_be_kept_gives_the_least_model_and_says_so() {
    let scratch = Scratch::with_faint_images();
    let outcome = scratch.succeed(&format!("{FAINT} --time 0s --json"));
    let summary: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert!(outcome.stderr.contains("over the time given"), "{}", outcome.stderr);
    assert_eq!([&summary["train_items"], &summary["epochs"]], [20, 0]);
    let from_scratch = scratch.succeed("train faint --arch small_resnet --time 0s").stderr;
    assert!(from_scratch.contains("epochs 1 of 1 batches each"), "{from_scratch}");
}
