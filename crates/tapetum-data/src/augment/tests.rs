//! The steps that have no public door, against what `scripts/make_data_fixtures.py` wrote.

use std::path::{Path, PathBuf};

use super::geometry::{Geometry, Inset};
use super::homography::Homography;
use super::lighting::Lighting;
use super::policy::{CIFAR10, IMAGENET, Ranges};
use super::symmetry::Symmetry;
use super::warp::{warp, warp_at};
use crate::{Channels, Image, Operation, Size, Window};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn picture() -> Image {
    Image::open(fixture("picture.png")).unwrap()
}

#[track_caller]
fn assert_within_one_level(image: &Image, name: &str) {
    let expected = Image::open(fixture(name)).unwrap();
    assert_eq!(image.size(), expected.size());
    let worst = image.pixels().iter().zip(expected.pixels()).map(|(own, other)| own.abs_diff(*other)).max();
    assert!(worst <= Some(1), "{name} is off by {worst:?}");
}

#[test]
fn rotation_and_zoom_match_fastai() {
    let picture = picture();
    let still = Geometry {
        frame: Window::centred(picture.size(), picture.size()),
        crop: Inset::WHOLE,
        symmetry: Symmetry::default(),
        degrees: 0.0,
        zoom: Inset::WHOLE,
        tilt: [0.0; 2],
    };
    let zoomed = Geometry { zoom: Inset { scale: 1.0 / 1.1, ..Inset::WHOLE }, ..still };
    assert_within_one_level(&zoomed.warp(&picture, picture.size()), "fastai-zoom.png");
    let rotation = Homography::rotation(9.0, picture.width() as f32 / picture.height() as f32);
    assert_within_one_level(&with_aligned_corners(&picture, rotation), "fastai-rotate.png");
}

#[test]
fn the_warp_matches_fastai() {
    assert_within_one_level(
        &with_aligned_corners(&picture(), Homography::tilt(0.15, -0.1)),
        "fastai-warp.png",
    );
}

/// fastai puts −1 and 1 at the centres of the outer pixels, where [`Geometry`] puts them at the edges.
fn with_aligned_corners(image: &Image, map: Homography) -> Image {
    let half = [image.width(), image.height()].map(|side| (side - 1) as f32 / 2.0);
    let to_frame = Homography::scale_and_shift(half.map(f32::recip), [-1.0; 2]);
    warp(image, Homography::scale_and_shift(half, half) * map * to_frame, image.size())
}

#[test]
fn lighting_matches_fastai() {
    let mut image = picture();
    Lighting { brightness: 0.58, contrast: 1.2 }.apply(&mut image);
    assert_within_one_level(&image, "fastai-lighting.png");
}

#[test]
fn the_warp_is_the_same_on_the_baseline_instruction_set() {
    let map = Homography([[1.3, 0.4, -20.0], [-0.3, 0.9, 7.0], [0.004, -0.02, 1.0]]);
    for channels in [Channels::Rgb, Channels::Grey] {
        let image = picture().to_channels(channels).into_owned();
        for size in [Size::new(1, 1), Size::new(15, 9), Size::new(16, 8), Size::new(17, 45)] {
            assert!(
                warp(&image, map, size) == warp_at(fearless_simd::Level::baseline(), &image, map, size),
                "{size}"
            );
        }
    }
}

/// An operation as torchvision names and measures it.
fn in_torchvisions_terms(operation: Operation) -> (String, f32) {
    use Operation::{
        Brightness, Colour, Contrast, Posterize, Rotate, Sharpness, ShearX, ShearY, Solarize, TranslateX,
        TranslateY,
    };
    let magnitude = match operation {
        ShearX(value) | ShearY(value) | Rotate(value) | Solarize(value) => value,
        Brightness(factor) | Colour(factor) | Contrast(factor) | Sharpness(factor) => factor - 1.0,
        TranslateX(pixels) | TranslateY(pixels) => pixels as f32,
        Posterize(bits) => bits.into(),
        _ => 0.0,
    };
    (format!("{operation:?}").split('(').next().unwrap().replace("Colour", "Color"), magnitude)
}

#[test]
fn the_policies_match_torchvision() {
    let ranges = Ranges::auto_augment(picture().size());
    for (policy, name) in [(CIFAR10, "cifar10.txt"), (IMAGENET, "imagenet.txt")] {
        let expected = std::fs::read_to_string(fixture(name)).unwrap();
        assert_eq!(expected.lines().count(), 50);
        for (&(kind, probability, level), line) in policy.as_flattened().iter().zip(expected.lines()) {
            let (operation, magnitude) =
                in_torchvisions_terms(ranges.operation(kind, f32::from(level) / 9.0));
            let words: Vec<&str> = line.split(' ').collect();
            let [chance, exact] = [words[1], words[2]].map(|word| word.parse::<f32>().unwrap());
            let applied = if operation.starts_with("Translate") { exact.trunc() } else { exact };
            assert!(
                (&*operation, probability) == (words[0], chance) && (magnitude - applied).abs() < 1e-3,
                "{name}: {line}"
            );
        }
    }
}
