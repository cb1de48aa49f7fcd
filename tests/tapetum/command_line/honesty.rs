//! Defaults that would otherwise give a useless model or too good a figure.

use tapetum::data::{Channels, Image, Listing, Random};
use tapetum::prelude::*;
use tapetum::recipes::{Recipe, RunFolder};

use super::{Outcome, Scratch};
use crate::support::{assert_refused, tinted};

/// Noise, with a faint red cast if it is of the rare class.
pub(super) fn faint(is_rare: bool, seed: usize) -> Image {
    let mut random = Random::new(seed as u64, is_rare.into(), 0);
    let level =
        |byte: usize| random.up_to(200) as u8 + if is_rare && byte.is_multiple_of(3) { 25 } else { 0 };
    Image::from_pixels(8, Channels::Rgb, (0..8 * 8 * 3).map(level).collect()).unwrap()
}

#[test]
fn training_at_a_hundred_to_one_does_not_collapse_onto_the_large_class() {
    let scratch = Scratch::new();
    for (folder, first, count) in [
        ("train/common", 0, 2000),
        ("train/rare", 0, 20),
        ("valid/common", 5000, 200),
        ("valid/rare", 5000, 40),
    ] {
        for seed in first..first + count {
            scratch.write(
                &format!("skewed/{folder}/{seed}.png"),
                faint(folder.ends_with("rare"), seed).to_png(),
            );
        }
    }
    let recall_of = |flags: &str| {
        let summary = scratch.json(&format!("train skewed {flags}"));
        [0, 1].map(|class| summary["recall"][class].as_f64().unwrap())
    };
    let recall = |flags: &str| recall_of(&format!("--arch small_resnet --epochs 4 {flags}"));
    scratch.write_weights();
    let head_first = recall_of("--arch ./weights --head-only");
    assert!(head_first.iter().all(|&recall| recall > 0.65), "{head_first:?}");
    let (default, unbalanced) = (recall("--out run"), recall("--unbalanced"));
    assert!(
        default.iter().all(|&recall| recall > 0.65) && unbalanced[1] < 0.5,
        "{default:?}, {unbalanced:?}"
    );
    assert_eq!(scratch.json("evaluate run skewed")["recall"], serde_json::json!(default));
}

#[test]
fn a_model_whose_loss_is_huge_but_finite_is_not_saved() {
    let scratch = Scratch::new();
    for flags in ["--epochs 6", "--epochs 6 --train-all", "--epochs 1 --keep-best"] {
        scratch.refuse(&format!("train data --arch small_resnet --lr 300 {flags} --out run"), "run away");
        assert!(!scratch.path("run").exists());
    }
}

#[test]
fn weights_are_not_scored_on_images_that_they_learned_unless_they_are_asked_for() {
    let scratch = Scratch::new();
    for (class, index) in (0..2).flat_map(|class| (0..10).map(move |index| (class, index))) {
        let image = tinted(&[class], index).to_png();
        scratch.write(&format!("cut/n0144076{class}/n0144076{class}_{index}.JPEG"), image);
    }
    scratch.write_weights();
    let architecture = Some(scratch.path("weights").display().to_string());
    let recipe = Recipe { architecture, quiet: true, ..Recipe::default() };
    let run = RunFolder::create(scratch.path("refused")).unwrap();
    assert_refused(recipe.train(DataBlock::images(scratch.path("cut")), &run), "--from-scratch");

    let stdout = scratch.succeed("train cut --arch ./weights --epochs 1 --out run").stdout;
    assert!(stdout.contains("validation images that the pretrained weights had already learned"), "{stdout}");
    assert_eq!(scratch.json("train cut --arch small_resnet --epochs 1")["seen_in_pretraining"], false);
}

#[test]
fn nothing_is_written_into_the_data_even_from_inside_it() {
    let scratch = Scratch::new();
    scratch.write("data/red/trailing.png", [tinted(&[2], 98).to_png(), vec![0; 16]].concat());
    scratch.write("data/red/cut.png", &tinted(&[2], 99).to_png()[..90]);
    let contents = || {
        let Listing { images, ignored, .. } = Listing::folder(scratch.path("data")).unwrap();
        Vec::from_iter(images.into_iter().chain(ignored).map(|path| (std::fs::read(&path).unwrap(), path)))
    };
    let before = contents();
    for line in ["check .", "train . --arch small_resnet --epochs 1", "evaluate ../home/runs/train ."] {
        let outcome = Outcome::of(scratch.command(line).current_dir(scratch.path("data")));
        assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    }
    assert!(contents() == before);
}

#[test]
fn evaluation_leaves_out_resized_copies_of_training_images_but_not_their_look_alikes() {
    let scratch = Scratch::new();
    let scene = |seed: usize| {
        let mut blotches = vec![0; 6 * 6 * 3];
        Random::new(seed as u64, 0, 0).fill(&mut blotches);
        Image::from_pixels(6, Channels::Rgb, blotches).unwrap().resize(96).into_owned()
    };
    // One background, and a speck that no thumbnail shows.
    let staged = |seed: usize| {
        let mut pixels = scene(1000).pixels().to_vec();
        pixels[3 * (500 + 97 * seed)..][..3].fill(255);
        Image::from_pixels(96, Channels::Rgb, pixels).unwrap()
    };
    for seed in 0..40 {
        scratch.write(&format!("all/train/{}/{seed}.png", seed % 2), scene(seed).to_png());
        scratch.write(&format!("all/train/staged/{seed}.png"), staged(seed).to_png());
    }
    for seed in 40..50 {
        scratch.write(&format!("all/valid/{}/{seed}.png", seed % 2), scene(seed).to_png());
        scratch.write(&format!("later/{}/copy-{seed}.png", seed % 2), scene(seed - 40).resize(64).to_png());
        scratch.write(&format!("later/{}/new-{seed}.png", seed % 2), scene(seed + 40).to_png());
        scratch.write(&format!("later/staged/{seed}.png"), staged(seed).to_png());
    }
    scratch.succeed("train all --arch small_resnet --epochs 1 --size 32 --out run");
    let summary = scratch.json("evaluate run later");
    assert_eq!([&summary["trained_on"], &summary["valid_items"]], [10, 20]);
    scratch.write("run/thumbnails.bin", "cut short");
    scratch.refuse("evaluate run later", "thumbnails.bin");
}
