//! Flips and quarter turns.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::homography::Homography;
use crate::{Channels, Error, Image, Random, Result, Size};

/// Which mirror images show the same class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Flip {
    /// None, as for text and digits.
    None,
    /// Left to right, as for most photos.
    Horizontal,
    /// All eight symmetries of a square, or all four of a rectangle, as for microscopy and aerial views.
    All,
}

impl fmt::Display for Flip {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::None => "none",
            Self::Horizontal => "horizontal",
            Self::All => "all",
        })
    }
}

impl FromStr for Flip {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        crate::error::choose(text, "a way to flip", [Self::None, Self::Horizontal, Self::All])
    }
}

/// One symmetry: the axes swap first, then each may reverse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Symmetry {
    pub transposes: bool,
    pub reverses_x: bool,
    pub reverses_y: bool,
}

impl Symmetry {
    pub fn draw(flip: Flip, size: Size, random: &mut Random) -> Self {
        Self {
            reverses_x: flip != Flip::None && random.chance(0.5),
            reverses_y: flip == Flip::All && random.chance(0.5),
            transposes: flip == Flip::All && size.width == size.height && random.chance(0.5),
        }
    }

    /// The map from the result to the source, in coordinates from −1 to 1.
    pub fn map(self) -> Homography {
        let signs = [self.reverses_x, self.reverses_y].map(|reverses| if reverses { -1.0 } else { 1.0 });
        let mut map = Homography::scale_and_shift(signs, [0.0; 2]);
        if self.transposes {
            map.0.swap(0, 1);
        }
        map
    }

    pub fn apply(self, image: &mut Image) {
        let width = image.width();
        match image.channels() {
            Channels::Grey => self.rearrange(image.pixels_mut(), width),
            Channels::Rgb => self.rearrange(image.pixels_mut().as_chunks_mut::<3>().0, width),
        }
    }

    fn rearrange<Pixel>(self, pixels: &mut [Pixel], width: usize) {
        if self.transposes {
            for y in 0..width {
                (0..y).for_each(|x| pixels.swap(y * width + x, x * width + y));
            }
        }
        // Reversing the whole image reverses both axes.
        if self.reverses_y {
            pixels.reverse();
        }
        if self.reverses_x != self.reverses_y {
            pixels.chunks_exact_mut(width).for_each(<[Pixel]>::reverse);
        }
    }
}
