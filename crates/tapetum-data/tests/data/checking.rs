use exif::{Tag, Value};
use tapetum_data::{DataBlock, Image, Problem, ProblemKind, Random, Resize, Split};

use crate::support::{Folder, assert_finding, in_memory, jpeg, names, of_kind, scene};

const SETS: [&str; 4] = ["train/a", "train/b", "valid/a", "valid/b"];

fn problems(folder: &Folder) -> Vec<Problem> {
    folder.block().check().unwrap().problems
}

fn shot(seed: u64, camera: &str, moment: &str) -> Vec<u8> {
    let text = |text: &str| Value::Ascii(vec![text.into()]);
    jpeg(&scene(seed, 16), 90, &[(Tag::Model, text(camera)), (Tag::DateTimeOriginal, text(moment))])
}

fn with_noise(mut image: Image, seed: u64, most: usize) -> Image {
    let mut random = Random::new(seed, 1, 0);
    image.pixels_mut().iter_mut().for_each(|level| *level = level.saturating_add(random.up_to(most) as u8));
    image
}

/// Asserts that at every seed the files whose names differ only after a dash are on one side.
fn assert_families_stay_together(folder: &Folder) {
    for seed in 0..5 {
        let data = folder.block().seed(seed).load().unwrap();
        let family = |name: &String| name.split('-').next().unwrap().to_owned();
        let trained: Vec<String> = names(&data.train).iter().map(family).collect();
        let valid = names(&data.valid.unwrap());
        assert!(valid.len() >= 6 && valid.iter().all(|name| !trained.contains(&family(name))), "{valid:?}");
    }
}

#[test]
fn exact_and_near_copies_across_a_given_split_are_reported() {
    let (folder, photo) = (Folder::of_classes(&SETS, 40), scene(1000, (300, 200)));
    folder.write("train/a/photo.png", photo.to_png());
    folder.write("valid/a/same.png", photo.to_png());
    folder.write("valid/a/smaller.jpg", jpeg(&photo.resize((120, 80)), 60, &[]));
    folder.write("valid/a/tiny.png", photo.resize((48, 32)).to_png());
    let leaks = of_kind(&problems(&folder), ProblemKind::CopyAcrossSplit);
    let expected = ["same.png: an exact copy", "smaller.jpg: a near copy", "tiny.png: a near copy"];
    assert_eq!(leaks.len(), 3, "{leaks:?}");
    assert!(
        leaks
            .iter()
            .zip(expected)
            .all(|(leak, expected)| leak.contains(expected) && leak.contains("train/a/photo.png"))
    );
}

#[test]
fn copies_under_two_labels_are_reported() {
    let folder = Folder::of_classes(&SETS, 2);
    for name in ["train/a/x.png", "train/a/y.png", "train/b/z.png"] {
        folder.write(name, scene(1000, 16).to_png());
    }
    assert_finding(
        &problems(&folder),
        ProblemKind::ConflictingLabels,
        &["b/z.png", "\"b\" here and \"a\" there"],
    );
    assert_finding(&problems(&folder), ProblemKind::Copy, &["a/y.png"]);
}

#[test]
fn a_random_split_keeps_copies_on_one_side() {
    let folder = Folder::new();
    for number in 0..20 {
        let (photo, name) = (scene(number, 96), format!("{}/{number}", number % 2));
        folder.write(&format!("{name}-a.png"), photo.to_png());
        folder.write(&format!("{name}-b.png"), photo.to_png());
        folder.write(&format!("{name}-c.jpg"), jpeg(&photo.resize(70), 75, &[]));
    }
    assert_families_stay_together(&folder);
}

#[test]
fn a_fixed_background_does_not_make_copies() {
    let folder = Folder::new();
    for number in 0..60 {
        let mut photo = with_noise(scene(0, 128), number as u64, 3);
        let corner = (10 + number / 8 * 13) * 128 + 10 + number % 8 * 13;
        for row in 0..5 {
            photo.pixels_mut()[(corner + row * 128) * 3..][..15].iter_mut().for_each(|level| *level ^= 128);
        }
        folder.write(&format!("{}/{number}.png", number % 2), photo.to_png());
    }
    assert_eq!(problems(&folder), []);
}

#[test]
fn plain_noisy_images_are_not_copies() {
    let folder = Folder::new();
    for number in 0..20 {
        let plain = scene(number % 2, 1).resize(80).into_owned();
        folder.write(&format!("{}/{number}.png", number % 2), with_noise(plain, number, 12).to_png());
    }
    assert_eq!(problems(&folder), []);
}

#[test]
fn a_random_split_keeps_bursts_on_one_side() {
    let folder = Folder::new();
    for (burst, frame) in (0..20).flat_map(|burst| (0..3).map(move |frame| (burst, frame))) {
        let moment = format!("2024:05:01 10:{burst:02}:{:02}", 3 * frame);
        folder.write(
            &format!("{}/{burst}-{frame}.jpg", burst % 2),
            shot(3 * burst + frame, "Trail 5", &moment),
        );
    }
    assert_families_stay_together(&folder);
}

#[test]
fn a_burst_needs_one_camera_and_may_span_midnight() {
    let folder = Folder::of_classes(&SETS, 2);
    folder.write("train/a/first.jpg", shot(100, "Trail 5", "2024:02:29 23:59:58"));
    folder.write("valid/a/second.jpg", shot(101, "Trail 5", "2024:03:01 00:00:01"));
    folder.write("valid/a/other camera.jpg", shot(102, "Trail 6", "2024:02:29 23:59:58"));
    folder.write("train/b/later.jpg", shot(103, "Trail 5", "2024:03:01 00:01:00"));
    assert_finding(
        &problems(&folder),
        ProblemKind::BurstAcrossSplit,
        &["second.jpg: taken seconds from", "first.jpg"],
    );
}

#[test]
fn when_no_clean_split_exists_the_leak_is_reported() {
    let folder = Folder::new();
    for number in 0..10 {
        folder.write(&format!("{}/{number}.png", number % 2), scene(number % 2, 16).to_png());
    }
    assert_eq!(of_kind(&problems(&folder), ProblemKind::CopyAcrossSplit).len(), 2);
}

#[test]
fn imbalance_is_reported_with_the_majority_baseline() {
    let check = |counts: &[usize]| {
        DataBlock::new(in_memory(counts)).split(Split::random(0.2)).check().unwrap().problems
    };
    assert_finding(&check(&[95, 5]), ProblemKind::Imbalance, &["76 images of \"a\" and 4 of \"b\"", "95%"]);
    assert_eq!(check(&[60, 40]), []);
}

#[test]
fn a_crop_that_discards_most_of_an_image_is_reported() {
    let folder = Folder::of_classes(&SETS, 2);
    folder.write("train/a/strip.png", scene(100, (400, 50)).to_png());
    assert_finding(&problems(&folder), ProblemKind::HeavyCrop, &["strip.png", "keeps 12% of this 400x50"]);
    assert_eq!(folder.block().resize(Resize::Pad).check().unwrap().problems, []);
}

#[test]
fn findings_summarise_and_serialise() {
    let folder = Folder::of_classes(&SETS, 2);
    (0..3).for_each(|number| drop(folder.write(&format!("train/a/empty{number}.png"), "")));
    let report = folder.block().check().unwrap();
    let summary = Problem::summarise(&report.problems, 1);
    assert_eq!([&summary[0], &summary[2]], ["unreadable files, left out: 3", "  and 2 more"]);
    let json = serde_json::to_value(&report).unwrap();
    assert_eq!((&json["classes"][1], &json["problems"][0]["kind"]), (&"b".into(), &"unreadable".into()));
}
