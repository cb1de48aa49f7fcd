use std::collections::{BTreeSet, HashSet};

use tapetum_data::{Augment, Channels, DataBlock, Flip, Image, Policy, Resize, Size, Source, Split};

use crate::support::{grey, mean_difference, scene};

fn copies(image: &Image) -> DataBlock {
    DataBlock::new(Source::memory((0..400).map(|index| (image.clone(), index % 2))))
        .split(Split::none())
        .batch_size(400)
}

fn draws(block: DataBlock, augment: Augment) -> Vec<Image> {
    block.augment(augment).load().unwrap().train.one_batch().unwrap().images().collect()
}

fn distinct(images: Vec<Image>) -> HashSet<Vec<u8>> {
    images.into_iter().map(Image::into_pixels).collect()
}

#[test]
fn flips_draw_from_the_stated_symmetries() {
    let count = |size: (usize, usize), flip| {
        distinct(draws(copies(&scene(0, size)), Augment::none().flip(flip))).len()
    };
    assert_eq!([Flip::None, Flip::Horizontal, Flip::All].map(|flip| count((6, 6), flip)), [1, 2, 8]);
    assert_eq!(count((6, 4), Flip::All), 4);
}

#[test]
fn a_warp_of_no_strength_is_only_the_flip() {
    for image in [scene(0, 21), scene(1, (40, 7)), scene(2, 5).to_channels(Channels::Grey).into_owned()] {
        let flips = Augment::none().flip(Flip::All);
        assert_eq!(
            distinct(draws(copies(&image), flips.max_rotate(1e-6))),
            distinct(draws(copies(&image), flips))
        );
    }
}

#[test]
fn warped_training_images_line_up_with_validation() {
    for resize in [Resize::Crop, Resize::Pad, Resize::Squish] {
        let size = if resize == Resize::Crop { (160, 120) } else { (160, 80) };
        let block = copies(&scene(3, size)).resize(resize).size((32, 24));
        let plain = draws(block.clone(), Augment::none()).remove(0);
        let difference = mean_difference(&draws(block, Augment::none().max_rotate(1e-6))[0], &plain);
        assert!(difference < 1.0, "{resize}: {difference}");
    }
}

#[test]
fn a_warp_that_shrinks_is_antialiased() {
    let board = grey(64, |x, y| if (x + y) % 2 == 0 { 255 } else { 0 });
    for image in draws(copies(&board).size(16), Augment::standard().max_lighting(0.0).min_scale(0.3)) {
        assert!(image.pixels().iter().all(|level| level.abs_diff(128) <= 4));
    }
}

#[test]
fn pad_crop_reaches_every_offset_and_fills_with_black() {
    let marked = grey(9, |x, y| if (x, y) == (4, 4) { 255 } else { 1 });
    let mut offsets = BTreeSet::new();
    for image in draws(copies(&marked), Augment::pad_crop(2)) {
        let mark = image.pixels().iter().position(|&level| level == 255).unwrap();
        let lit = image.pixels().iter().filter(|&&level| level > 0).count();
        assert_eq!(lit, (9 - (mark % 9).abs_diff(4)) * (9 - (mark / 9).abs_diff(4)));
        offsets.insert((mark % 9, mark / 9));
    }
    assert_eq!(offsets, (2..=6).flat_map(|x| (2..=6).map(move |y| (x, y))).collect());
}

/// The share of the area that each draw shows, read from ramps along both axes.
fn shown_areas(augment: Augment) -> Vec<f32> {
    let pixels = (0..64 * 64).flat_map(|at| [(at % 64 * 4) as u8, (at / 64 * 4) as u8, 0]).collect();
    let ramps = Image::from_pixels(64, Channels::Rgb, pixels).unwrap();
    let span = |image: &Image, channel: usize| {
        f32::from(image.pixels()[64 * 64 * 3 - 3 + channel] - image.pixels()[channel]) / 252.0
    };
    let mut areas: Vec<f32> =
        draws(copies(&ramps), augment).iter().map(|image| span(image, 0) * span(image, 1)).collect();
    areas.sort_by(f32::total_cmp);
    areas
}

#[test]
fn crops_and_zooms_cover_their_stated_range() {
    let ranges = [
        (Augment::none().min_scale(0.5), 0.5),
        (Augment::random_resized_crop(), 0.08),
        (Augment::none().max_zoom(2.0), 0.25),
    ];
    for (augment, least) in ranges {
        let areas = shown_areas(augment);
        assert!(
            (areas[0] - least).abs() < 0.025 && areas[399] > 0.95,
            "{augment:?}: {} to {}",
            areas[0],
            areas[399]
        );
    }
}

#[test]
fn training_crops_reach_both_ends_of_a_long_image() {
    let starts: BTreeSet<u8> =
        draws(copies(&grey((24, 8), |x, _| x as u8)).size(8), Augment::none().max_rotate(1e-6))
            .iter()
            .map(|image| image.pixels()[0])
            .collect();
    assert_eq!(starts, (0..=16).collect());
}

#[test]
fn lighting_stays_in_range_and_is_sometimes_off() {
    let lit = draws(copies(&grey((3, 1), |x, _| [0, 128, 255][x])), Augment::none().max_lighting(0.2));
    let middles: Vec<u8> = lit.iter().map(|image| image.pixels()[1]).collect();
    assert!(lit.iter().all(|image| image.pixels()[0] == 0 && image.pixels()[2] == 255));
    assert!(matches!((middles.iter().min(), middles.iter().max()), (Some(96..=104), Some(152..=160))));
    assert!((75..=135).contains(&middles.iter().filter(|&&level| level == 128).count()));
}

#[test]
fn erasing_covers_a_bounded_share_at_the_stated_rate() {
    let erased = draws(copies(&grey(40, |_, _| 0)), Augment::none().erase(0.5));
    let areas = erased.iter().map(|image| image.pixels().iter().filter(|&&level| level > 0).count());
    let areas: Vec<usize> = areas.filter(|&area| area > 0).collect();
    assert!((170..=230).contains(&areas.len()) && areas.iter().all(|area| (25..=560).contains(area)));
}

#[test]
fn every_step_copes_with_every_shape() {
    let policies = [Policy::Cifar10, Policy::ImageNet, Policy::Trivial];
    let strongest =
        Augment::standard().flip(Flip::All).max_rotate(180.0).max_warp(0.45).max_zoom(10.0).max_shift(9);
    let shapes = [(1, 1), (1, 40), (33, 2)];
    for (from, to) in shapes.into_iter().flat_map(|from| shapes.map(|to| (from, to))) {
        for (policy, resize) in policies.into_iter().zip([Resize::Crop, Resize::Pad, Resize::Squish]) {
            for augment in [strongest.min_scale(0.01), Augment::random_resized_crop().erase(1.0)] {
                let images = draws(copies(&scene(0, from)).size(to).resize(resize), augment.policy(policy));
                assert!(images.iter().all(|image| image.size() == Size::from(to)));
            }
        }
    }
}
