//! Whether two images are one picture, resized or compressed again.
//!
//! A sketch of 64 bytes finds suspects. Portraits, with 64 times the pixels, then have to agree everywhere,
//! which photos of different things on one fixed background do not.

use crate::{Channels, Image, Size};

const SKETCH_SIDE: usize = 8;
pub(super) const PORTRAIT_SIDE: usize = 64;

/// The most that a cell of a copy's sketch strays.
const SKETCH_TOLERANCE: u8 = 10;

/// The most that a pixel of a copy's portrait strays in brightness, and in one colour, which JPEG keeps less well.
const BRIGHTNESS_TOLERANCE: u8 = 24;
const COLOUR_TOLERANCE: u8 = 48;

/// The most squared difference between copies, as a share of the picture's own variance. Without this bound
/// all dim or plain images would be alike.
const NOISE_SHARE: f64 = 0.02;

#[derive(Clone, Copy)]
pub(crate) struct Sketch(pub [u8; SKETCH_SIDE * SKETCH_SIDE]);

impl Sketch {
    pub fn of(image: &Image) -> Self {
        let mut cells = [0; SKETCH_SIDE * SKETCH_SIDE];
        cells.copy_from_slice(image.resize(SKETCH_SIDE).to_channels(Channels::Grey).pixels());
        Self(cells)
    }

    /// The total difference from `other`, if the two could be copies.
    pub fn distance(&self, other: &Self) -> Option<u32> {
        (differences(&self.0, &other.0).fold(0, u8::max) <= SKETCH_TOLERANCE)
            .then(|| differences(&self.0, &other.0).map(u32::from).sum())
    }
}

pub(super) struct Portrait(Image);

impl Portrait {
    pub fn of(image: &Image) -> Self {
        let size = image.size().capped(PORTRAIT_SIDE.into());
        Self(image.resize(size).to_channels(Channels::Rgb).into_owned())
    }

    pub fn matches(&self, other: &Self) -> bool {
        // An image too small to fill a portrait is compared at half size, where resamplers no longer differ.
        let common = self.0.size().capped(other.0.size());
        let size = if self.0.size() == other.0.size() { common } else { common.scaled(0.5) };
        let (first, second) = (self.0.resize(size), other.0.resize(size));
        let (first_grey, second_grey) =
            (first.to_channels(Channels::Grey), second.to_channels(Channels::Grey));
        differences(first.pixels(), second.pixels()).all(|difference| difference <= COLOUR_TOLERANCE)
            && differences(first_grey.pixels(), second_grey.pixels())
                .all(|difference| difference <= BRIGHTNESS_TOLERANCE)
            && (first == second || stands_out(&first_grey, &second_grey))
    }
}

/// Whether what two grey images of one size have in common is far stronger than their difference.
pub(super) fn stands_out(first: &Image, second: &Image) -> bool {
    mean_square(differences(first.pixels(), second.pixels()), first.size()) < NOISE_SHARE * variance(first)
}

fn differences<'a>(first: &'a [u8], second: &'a [u8]) -> impl Iterator<Item = u8> + 'a {
    first.iter().zip(second).map(|(first, second)| first.abs_diff(*second))
}

fn mean_square(values: impl Iterator<Item = u8>, size: Size) -> f64 {
    f64::from(values.map(|value| u32::from(value).pow(2)).sum::<u32>()) / size.area() as f64
}

fn variance(grey: &Image) -> f64 {
    let mean = f64::from(grey.pixels().iter().map(|&level| u32::from(level)).sum::<u32>())
        / grey.size().area() as f64;
    mean_square(grey.pixels().iter().copied(), grey.size()) - mean * mean
}
