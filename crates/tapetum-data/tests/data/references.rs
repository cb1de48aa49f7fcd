//! Agreement with Pillow and torchvision, on the files that `scripts/make_data_fixtures.py` wrote.

use std::path::Path;

use tapetum_data::{Channels, Image, Operation, Preprocess, Resize};

use crate::support::mean_difference;

fn fixture(name: &str) -> Image {
    Image::open(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)).unwrap()
}

#[test]
fn resampling_is_within_one_level_of_pillow() {
    let picture = fixture("picture.png");
    for (resize, size) in [(Resize::Crop, (16, 16)), (Resize::Pad, (16, 16)), (Resize::Squish, (7, 31))] {
        let (own, expected) = (
            Preprocess { resize, ..Preprocess::new(size) }.apply(&picture),
            fixture(&format!("{resize}.png")),
        );
        assert_eq!(own.size(), expected.size());
        assert!(
            own.pixels().iter().zip(expected.pixels()).all(|(own, other)| own.abs_diff(*other) <= 1),
            "{resize}"
        );
    }
    assert_eq!(*picture.to_channels(Channels::Grey), fixture("grey.png"));
}

#[test]
fn operations_equal_torchvisions() {
    let operations = [
        ("shearx", Operation::ShearX(0.23)),
        ("sheary", Operation::ShearY(-0.17)),
        ("translatex", Operation::TranslateX(7)),
        ("translatey", Operation::TranslateY(-5)),
        ("rotate", Operation::Rotate(23.0)),
        ("brightness", Operation::Brightness(1.6)),
        ("color", Operation::Colour(0.3)),
        ("contrast", Operation::Contrast(1.8)),
        ("sharpness", Operation::Sharpness(1.9)),
        ("posterize", Operation::Posterize(4)),
        ("solarize", Operation::Solarize(113.3)),
        ("autocontrast", Operation::AutoContrast),
        ("equalize", Operation::Equalize),
        ("invert", Operation::Invert),
    ];
    let differences = operations.map(|(name, operation)| {
        let mut image = fixture("picture.png");
        operation.apply(&mut image);
        (name, mean_difference(&image, &fixture(&format!("{name}.png"))))
    });
    assert!(differences.iter().all(|&(_, difference)| difference == 0.0), "{differences:?}");
}

#[test]
fn rarer_kinds_of_jpeg_and_tiff_decode_as_in_pillow() {
    for name in ["progressive.jpg", "cmyk.jpg", "luma.jpg", "palette.tif", "ycbcr.tif"] {
        let own = fixture(name);
        let difference = mean_difference(
            &own.to_channels(Channels::Rgb),
            &fixture(&format!("{}png", &name[..name.len() - 3])),
        );
        assert!(difference < 1.0, "{name}: {difference}");
    }
}
