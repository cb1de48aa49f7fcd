use exif::{Tag, Value};
use image::{ImageBuffer, ImageFormat, Luma, Rgba, RgbaImage};
use tapetum_data::{Channels, Error, Image, ImageFault, Preprocess, Resize, Size, Window};

use crate::support::{
    Folder, assert_refused, encode, grey, jpeg, mangled, mean_difference, rgb_buffer, scene,
};

const FORMATS: [ImageFormat; 7] = [
    ImageFormat::Jpeg,
    ImageFormat::Png,
    ImageFormat::WebP,
    ImageFormat::Gif,
    ImageFormat::Bmp,
    ImageFormat::Tiff,
    ImageFormat::Pnm,
];

#[test]
fn formats_are_known_by_content() {
    let (folder, picture) = (Folder::new(), scene(1, (16, 12)));
    for format in FORMATS {
        let decoded = Image::open(folder.write("photo.jpg", encode(rgb_buffer(&picture), format))).unwrap();
        let tolerance = if format == ImageFormat::Jpeg { 8.0 } else { 0.0 };
        assert!(mean_difference(&decoded, &picture) <= tolerance, "{format:?}");
    }
}

#[test]
fn exif_orientation_applies() {
    let left_is_white = grey((40, 20), |x, _| if x < 20 { 255 } else { 0 });
    let bytes = jpeg(&left_is_white, 95, &[(Tag::Orientation, Value::Short(vec![6]))]);
    let top_is_white = grey((20, 40), |_, y| if y < 20 { 255 } else { 0 });
    assert!(
        mean_difference(&Image::decode(&bytes).unwrap().to_channels(Channels::Grey), &top_is_white) < 2.0
    );
}

#[test]
fn a_cut_file_is_an_error_in_every_format() {
    for format in FORMATS {
        let bytes = encode(rgb_buffer(&scene(2, 160)), format);
        let cut = &bytes[..bytes.len() * 6 / 10];
        assert_refused(Image::decode(cut), "replace or remove it");
        assert_refused(Preprocess::new(8).decode(cut), "replace or remove it");
    }
    let bytes = jpeg(&scene(2, 160), 90, &[]);
    assert_refused(Image::decode(&bytes[..bytes.len() * 6 / 10]), "JPEG ends early");
    let with_end_marker = [&bytes[..bytes.len() * 6 / 10], &[0xFF, 0xD9]].concat();
    assert_refused(Image::decode(&with_end_marker), "replace or remove it");
}

#[test]
fn a_jpeg_may_have_trailing_bytes_or_padded_headers() {
    let bytes = jpeg(&scene(3, 48), 90, &[]);
    let expected = Image::decode(&bytes).unwrap();
    let after_first_header = 4 + usize::from(u16::from_be_bytes([bytes[4], bytes[5]]));
    let (first_header, rest) = bytes.split_at(after_first_header);
    assert_eq!(Image::decode(&[&bytes[..], &[7; 16]].concat()).unwrap(), expected);
    assert_eq!(Image::decode(&[first_header, &[0; 9], rest].concat()).unwrap(), expected);
}

#[test]
fn sixteen_bits_are_scaled() {
    let ramp = ImageBuffer::from_fn(256, 1, |x, _| Luma([x as u16 * 257]));
    assert_eq!(Image::decode(&encode(ramp, ImageFormat::Png)).unwrap(), grey((256, 1), |x, _| x as u8));
}

#[test]
fn alpha_blends_onto_the_stated_background() {
    let red = RgbaImage::from_fn(3, 1, |x, _| Rgba([255, 0, 0, [0, 128, 255][x as usize]]));
    let bytes = encode(red, ImageFormat::Png);
    assert_eq!(Image::decode(&bytes).unwrap().pixels(), [255, 255, 255, 255, 127, 127, 255, 0, 0]);
    let on_blue = Preprocess { background: [0, 0, 255], ..Preprocess::new((3, 1)) };
    assert_eq!(on_blue.decode(&bytes).unwrap().pixels(), [0, 0, 255, 128, 0, 127, 255, 0, 0]);
}

#[test]
fn path_bytes_and_pixels_give_the_same_input() {
    let (folder, preprocess) = (Folder::new(), Preprocess::new(16));
    let rgba = RgbaImage::from_fn(50, 30, |x, y| Rgba([x as u8 * 5, y as u8 * 8, 9, (x + y) as u8 * 3]));
    let ramp = grey((50, 30), |x, y| (x * y) as u8);
    let blended = Image::from_rgba((50, 30), &rgba, preprocess.background).unwrap();
    for (bytes, pixels) in [(ramp.to_png(), ramp), (encode(rgba, ImageFormat::Png), blended)] {
        let expected = preprocess.apply(&pixels).into_owned();
        assert_eq!(preprocess.decode(&bytes).unwrap(), expected);
        assert_eq!(preprocess.open(folder.write("image", bytes)).unwrap(), expected);
    }
}

#[test]
fn a_jpeg_decoded_at_reduced_scale_matches_the_full_decode() {
    for orientation in 1..=8 {
        let bytes = jpeg(&scene(4, (803, 601)), 92, &[(Tag::Orientation, Value::Short(vec![orientation]))]);
        let full = Image::decode(&bytes).unwrap();
        for side in [48, 96, 192] {
            let preprocess = Preprocess::new(side);
            let difference = mean_difference(&preprocess.decode(&bytes).unwrap(), &preprocess.apply(&full));
            assert!(
                difference > 0.0 && difference < 1.0,
                "orientation {orientation}, {side} px: {difference}"
            );
        }
    }
}

#[test]
fn shrinking_is_antialiased() {
    let board = grey(64, |x, y| if (x + y) % 2 == 0 { 255 } else { 0 });
    assert!(board.resize(16).pixels().iter().all(|level| level.abs_diff(128) <= 2));
}

#[test]
fn crop_pad_and_squish_treat_a_strip_as_they_say() {
    let marked_at_one_end = grey((400, 50), |x, _| if x < 50 { 0 } else { 200 });
    let prepared = |resize| {
        Preprocess { resize, channels: Channels::Grey, ..Preprocess::new(16) }
            .apply(&marked_at_one_end)
            .into_owned()
    };
    assert_eq!(prepared(Resize::Crop), grey(16, |_, _| 200));
    assert_eq!(prepared(Resize::Squish).pixels().iter().step_by(16).max(), Some(&0));
    let padded = prepared(Resize::Pad);
    let first_column: Vec<u8> = padded.pixels().iter().step_by(16).copied().collect();
    assert_eq!(first_column, [&[255; 7][..], &[0; 2], &[255; 7]].concat());
}

#[test]
fn every_shape_reaches_every_size() {
    let shapes = [(1, 1), (1, 300), (300, 1), (7, 5), (64, 65)];
    for (from, to) in shapes.into_iter().flat_map(|from| shapes.map(|to| (from, to))) {
        for resize in [Resize::Crop, Resize::Pad, Resize::Squish] {
            let preprocess = Preprocess { resize, ..Preprocess::new(to) };
            let prepared = preprocess.apply(&scene(0, from)).into_owned();
            assert_eq!(prepared.size(), Size::from(to));
            assert_eq!(*preprocess.apply(&prepared), prepared);
        }
    }
}

#[test]
fn preprocess_survives_storage_and_refuses_a_bad_size() {
    let stored =
        r#"{"size":{"width":320,"height":240},"resize":"pad","channels":"rgb","background":[255,255,255]}"#;
    let preprocess =
        Preprocess { resize: "PAD".parse().unwrap(), ..Preprocess::new("320x240".parse::<Size>().unwrap()) };
    assert_eq!(serde_json::to_string(&preprocess).unwrap(), stored);
    assert_eq!(serde_json::from_str::<Preprocess>(stored).unwrap(), preprocess);
    assert!(serde_json::from_str::<Preprocess>(&stored.replace("320", "0")).is_err());
    assert_refused("0".parse::<Size>(), "not a size");
    assert_refused("fit".parse::<Resize>(), "crop, pad, squish");
}

#[test]
fn what_is_not_an_image_is_named() {
    assert_refused(Image::decode(b""), "empty");
    assert_refused(Image::decode(b"<html>Not found</html>"), "not a JPEG");
    assert_refused(Image::decode(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"), "HEIC is not supported");
    assert_refused(Image::open("no/such.png"), "no/such.png");
    assert_refused(Image::from_pixels(4, Channels::Rgb, vec![0; 16]), "needs 48 bytes");
}

#[test]
fn a_header_over_the_pixel_limit_is_refused_before_decoding() {
    let mut huge_jpeg = jpeg(&scene(0, 8), 90, &[]);
    let frame = huge_jpeg.windows(2).position(|marker| marker == [0xFF, 0xC0]).unwrap();
    huge_jpeg[frame + 5..frame + 9].fill(0xF0);
    assert_refused(Image::decode(&huge_jpeg), "61680x61680 is over the limit");
    assert_refused(Image::decode(b"P5 30000 30000 255 "), "30000x30000 is over the limit");
}

#[test]
fn mangled_files_decode_or_fail_in_one_line() {
    let preprocess = Preprocess::new(4);
    for format in FORMATS {
        for bytes in mangled(&encode(rgb_buffer(&scene(5, 24)), format)) {
            match preprocess.decode(&bytes) {
                Ok(image) => assert_eq!(image.size(), preprocess.size),
                Err(Error::Image { fault: ImageFault::Damaged { detail, .. }, .. }) => {
                    assert!(!detail.contains('\n') && !detail.contains("gave up"), "{format:?}: {detail}");
                }
                Err(error) => assert!(!error.to_string().contains('\n'), "{format:?}: {error}"),
            }
        }
    }
}

#[test]
#[should_panic(expected = "does not lie in an image of 8x8")]
fn cropping_outside_is_a_bug() {
    scene(0, 8).crop(Window { left: 5, top: 0, size: 4.into() });
}
