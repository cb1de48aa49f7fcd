//! Knowing an image again after it was resized or compressed, when its file is no longer at hand.

use std::borrow::Cow;

use super::likeness::{Sketch, stands_out};
use super::neighbours;
use crate::{Channels, Image, Loader, workers};

const SIDE: usize = 16;

/// The most that a pixel of a copy's thumbnail strays.
const TOLERANCE: u8 = 6;

/// Images in one task.
const GRAIN: usize = 64;

type Thumbnail = [u8; SIDE * SIDE];

/// A grey picture of 16 by 16 pixels for each image of a set, as validation sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thumbnails(Vec<Thumbnail>);

impl Thumbnails {
    /// Those of the `images`, in listed order. One that can no longer be read is blank, and so matches nothing.
    pub fn of(images: &Loader) -> Self {
        let shrink = |image: Cow<Image>| {
            image.resize(SIDE).to_channels(Channels::Grey).pixels().try_into().expect("it has that size")
        };
        Self(workers::map(&*images.workers, images.indices(), GRAIN, |&index| {
            images.corpus.store.glimpse(index).map_or([0; SIDE * SIDE], shrink)
        }))
    }

    /// Their pixels, one thumbnail after another.
    pub fn bytes(&self) -> &[u8] {
        self.0.as_flattened()
    }

    /// Takes [`bytes`](Self::bytes) back, if they are those of so many `images`.
    pub fn from_bytes(bytes: &[u8], images: usize) -> Option<Self> {
        let (thumbnails, rest) = bytes.as_chunks();
        (thumbnails.len() == images && rest.is_empty()).then(|| Self(thumbnails.to_vec()))
    }

    /// The indices of the `images` that are copies of one of these.
    ///
    /// Photos of small things on one fixed background can have like thumbnails. So one of these counts only if no
    /// other of them comes near it.
    pub fn copies_among(mut self, images: &Loader) -> Vec<usize> {
        self.0.sort_unstable();
        self.0.dedup();
        let known = self.0.len();
        self.0.extend(Self::of(images).0);
        let picture = |place: usize| {
            Image::from_pixels(SIDE, Channels::Grey, self.0[place].into()).expect("it has that size")
        };
        let sketches =
            workers::map(&*images.workers, 0..self.0.len(), GRAIN, |place| Sketch::of(&picture(place)));
        let suspects = neighbours::suspects(&sketches, &*images.workers);
        let are_within = |tolerance: u8, &(first, second): &(usize, usize)| {
            self.0[first].iter().zip(self.0[second]).all(|(own, other)| own.abs_diff(other) <= tolerance)
        };
        let mut is_telling = vec![true; known];
        for &(first, second) in
            suspects.iter().filter(|pair| pair.1 < known && are_within(2 * TOLERANCE, pair))
        {
            (is_telling[first], is_telling[second]) = (false, false);
        }
        let copies = suspects.iter().filter(|&&(first, second)| {
            second >= known
                && is_telling.get(first) == Some(&true)
                && are_within(TOLERANCE, &(first, second))
                && stands_out(&picture(first), &picture(second))
        });
        copies.map(|&(_, second)| images.indices()[second - known]).collect()
    }
}
