//! Sizes and rectangles in whole pixels.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// A width and a height in pixels. Converts from a side, from `(width, height)`, and from text such as
/// `224` or `320x240`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Size {
    /// Pixels in a row.
    pub width: usize,
    /// Rows.
    pub height: usize,
}

impl Size {
    /// A size of `width` by `height`.
    pub const fn new(width: usize, height: usize) -> Self {
        Self { width, height }
    }

    /// The number of pixels.
    pub const fn area(self) -> usize {
        self.width.saturating_mul(self.height)
    }

    /// The largest size with this one's shape that fits inside `bounds`, rounded half up.
    pub fn fit_inside(self, bounds: Size) -> Size {
        let scale = |side: usize, by: usize, over: usize| ((2 * side * by + over) / (2 * over).max(1)).max(1);
        if self.width * bounds.height >= self.height * bounds.width {
            Size::new(bounds.width, scale(self.height, bounds.width, self.width))
        } else {
            Size::new(scale(self.width, bounds.height, self.height), bounds.height)
        }
    }

    /// Both sides multiplied by `factor`, rounded, and at least one pixel.
    pub(crate) fn scaled(self, factor: f32) -> Size {
        let scale = |side: usize| ((side as f32 * factor).round() as usize).max(1);
        Size::new(scale(self.width), scale(self.height))
    }

    /// The shorter width and the shorter height of the two.
    pub(crate) fn capped(self, most: Size) -> Size {
        Size::new(self.width.min(most.width), self.height.min(most.height))
    }

    pub(crate) fn transposed(self) -> Size {
        Size::new(self.height, self.width)
    }
}

impl From<usize> for Size {
    fn from(side: usize) -> Self {
        Self::new(side, side)
    }
}

impl From<(usize, usize)> for Size {
    fn from((width, height): (usize, usize)) -> Self {
        Self::new(width, height)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}x{}", self.width, self.height)
    }
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (width, height) = text.split_once(['x', 'X', '×']).unwrap_or((text, text));
        match (width.trim().parse(), height.trim().parse()) {
            (Ok(width @ 1..), Ok(height @ 1..)) => Ok(Self::new(width, height)),
            _ => Err(Error::Setting(format!("{text:?} is not a size; write it as 224 or 320x240"))),
        }
    }
}

/// A rectangle inside an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The first column.
    pub left: usize,
    /// The first row.
    pub top: usize,
    /// The width and height.
    pub size: Size,
}

impl Window {
    /// A window of `size` in the middle of `bounds`, with offsets rounded down.
    pub fn centred(size: Size, bounds: Size) -> Self {
        let left = bounds.width.saturating_sub(size.width) / 2;
        let top = bounds.height.saturating_sub(size.height) / 2;
        Self { left, top, size }
    }
}
