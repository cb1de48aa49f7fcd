//! The views of an image that test-time augmentation adds. They are fixed, so its answers repeat.

use crate::data::{Flip, Image, Size, Window};

/// A crop leaves out this part of each side: an eighth.
const CROPPED_PART: usize = 8;

/// Whether something holds across, and whether it holds down.
type Directions = [bool; 2];

const CORNERS: [Directions; 4] = [[false, false], [true, false], [true, true], [false, true]];

#[derive(Clone, Copy)]
pub(super) struct View {
    /// The corner that a crop is pushed into, if there is one.
    corner: Option<Directions>,
    mirror: Directions,
}

impl View {
    /// The mirror images that `flip` allows, and a crop at each corner, with and without those in turn.
    pub fn all(flip: Flip) -> impl Iterator<Item = Self> {
        let mirrors = match flip {
            Flip::None => &CORNERS[..1],
            Flip::Horizontal => &CORNERS[..2],
            Flip::All => &CORNERS[..],
        };
        let wholes = mirrors[1..].iter().map(|&mirror| Self { corner: None, mirror });
        let crops = CORNERS.into_iter().zip(mirrors.iter().cycle());
        wholes.chain(crops.map(|(corner, &mirror)| Self { corner: Some(corner), mirror }))
    }

    /// The pixels of this view, at the image's own size.
    pub fn of(self, image: &Image) -> Vec<u8> {
        let (size, channels) = (image.size(), image.channels().count());
        let mut pixels = match self.corner {
            None => image.pixels().to_vec(),
            Some([right, bottom]) => {
                let (across, down) = (size.width / CROPPED_PART, size.height / CROPPED_PART);
                let (left, top) = (usize::from(right) * across, usize::from(bottom) * down);
                let window = Window { left, top, size: Size::new(size.width - across, size.height - down) };
                image.crop(window).resize(size).into_owned().into_pixels()
            }
        };
        let row = size.width * channels;
        if self.mirror[0] {
            pixels =
                pixels.chunks(row).flat_map(|row| row.chunks(channels).rev()).flatten().copied().collect();
        }
        if self.mirror[1] {
            pixels = pixels.chunks(row).rev().flatten().copied().collect();
        }
        pixels
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Channels;

    #[test]
    fn only_the_allowed_mirror_images_appear() {
        let image = Image::from_pixels(2, Channels::Grey, vec![1, 2, 3, 4]).unwrap();
        let views = |flip| Vec::from_iter(View::all(flip).map(|view| view.of(&image)));
        assert_eq!(views(Flip::None), [[1, 2, 3, 4]; 4]);
        assert_eq!(views(Flip::Horizontal)[..3], [[2, 1, 4, 3], [1, 2, 3, 4], [2, 1, 4, 3]]);
        assert_eq!(views(Flip::All)[..3], [[2, 1, 4, 3], [4, 3, 2, 1], [3, 4, 1, 2]]);
    }
}
