//! An image in memory.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;

use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};
use serde::{Deserialize, Serialize};

use super::decode::Decoder;
use crate::error::require;
use crate::{Error, MAX_PIXELS, Result, Size, Window};

/// What each pixel holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channels {
    /// One byte of brightness.
    Grey,
    /// A byte each of red, green and blue.
    Rgb,
}

impl Channels {
    /// Bytes per pixel.
    pub const fn count(self) -> usize {
        match self {
            Self::Grey => 1,
            Self::Rgb => 3,
        }
    }
}

/// An upright, opaque, 8-bit image of at least one pixel, stored as `[height, width, channels]`.
#[derive(Clone, PartialEq, Eq)]
pub struct Image {
    size: Size,
    channels: Channels,
    pixels: Vec<u8>,
}

impl Image {
    /// Wraps `pixels`, which must hold exactly `[height, width, channels]` bytes.
    pub fn from_pixels(size: impl Into<Size>, channels: Channels, pixels: Vec<u8>) -> Result<Self> {
        let size = size.into();
        require_layout(size, channels.count(), pixels.len())?;
        Ok(Self::new(size, channels, pixels))
    }

    /// Blends `[height, width, 4]` pixels onto `background`, as decoding does for a transparent file.
    pub fn from_rgba(size: impl Into<Size>, pixels: &[u8], background: [u8; 3]) -> Result<Self> {
        let size = size.into();
        require_layout(size, 4, pixels.len())?;
        Ok(Self::blended(size, pixels, background))
    }

    /// Reads a file at full size, with transparency blended onto white.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Decoder::FULL_SIZE.open(path.as_ref())?.image.into_owned())
    }

    /// Decodes the bytes of a file at full size, with transparency blended onto white.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(Decoder::FULL_SIZE.unnamed(bytes)?.image.into_owned())
    }

    pub(crate) fn new(size: Size, channels: Channels, pixels: Vec<u8>) -> Self {
        debug_assert_eq!(pixels.len(), size.area() * channels.count());
        Self { size, channels, pixels }
    }

    pub(crate) fn filled(size: Size, channels: Channels, colour: [u8; 3]) -> Self {
        let pixels = match channels {
            Channels::Grey => vec![luma(colour); size.area()],
            Channels::Rgb => colour.repeat(size.area()),
        };
        Self::new(size, channels, pixels)
    }

    pub(crate) fn blended(size: Size, rgba: &[u8], background: [u8; 3]) -> Self {
        let blend = |pixel: &[u8; 4]| -> [u8; 3] {
            let alpha = u32::from(pixel[3]);
            std::array::from_fn(|channel| {
                let sum = u32::from(pixel[channel]) * alpha + u32::from(background[channel]) * (255 - alpha);
                ((sum + 127) / 255) as u8
            })
        };
        Self::new(size, Channels::Rgb, rgba.as_chunks().0.iter().flat_map(blend).collect())
    }

    /// The width and height.
    pub fn size(&self) -> Size {
        self.size
    }

    /// Pixels in a row.
    pub fn width(&self) -> usize {
        self.size.width
    }

    /// Rows.
    pub fn height(&self) -> usize {
        self.size.height
    }

    /// Grey or RGB.
    pub fn channels(&self) -> Channels {
        self.channels
    }

    /// The bytes, as `[height, width, channels]`.
    pub fn pixels(&self) -> &[u8] {
        &self.pixels
    }

    /// The bytes, to change in place.
    pub fn pixels_mut(&mut self) -> &mut [u8] {
        &mut self.pixels
    }

    /// Gives up the bytes.
    pub fn into_pixels(self) -> Vec<u8> {
        self.pixels
    }

    pub(crate) fn row_bytes(&self) -> usize {
        self.size.width * self.channels.count()
    }

    /// The same picture in `channels`. Grey is ITU-R 601 luma, as in Pillow.
    pub fn to_channels(&self, channels: Channels) -> Cow<'_, Image> {
        let pixels = match (self.channels, channels) {
            (Channels::Grey, Channels::Rgb) => self.pixels.iter().flat_map(|&grey| [grey; 3]).collect(),
            (Channels::Rgb, Channels::Grey) => self.pixels.as_chunks().0.iter().copied().map(luma).collect(),
            _ => return Cow::Borrowed(self),
        };
        Cow::Owned(Self::new(self.size, channels, pixels))
    }

    /// The part inside `window`.
    ///
    /// # Panics
    /// If the window is empty or reaches outside the image.
    #[track_caller]
    pub fn crop(&self, window: Window) -> Cow<'_, Image> {
        let Window { left, top, size } = window;
        assert!(
            size.area() > 0 && left + size.width <= self.width() && top + size.height <= self.height(),
            "crop: a window of {size} at ({left}, {top}) does not lie in an image of {}",
            self.size
        );
        if size == self.size {
            return Cow::Borrowed(self);
        }
        let count = self.channels.count();
        let mut pixels = Vec::with_capacity(size.area() * count);
        for row in self.pixels.chunks_exact(self.row_bytes()).skip(top).take(size.height) {
            pixels.extend_from_slice(&row[left * count..][..size.width * count]);
        }
        Cow::Owned(Self::new(size, self.channels, pixels))
    }

    /// The rows of `window`, to change in place.
    pub(crate) fn rows_mut(&mut self, window: Window) -> impl Iterator<Item = &mut [u8]> {
        let (count, row_bytes) = (self.channels.count(), self.row_bytes());
        let rows = self.pixels.chunks_exact_mut(row_bytes).skip(window.top).take(window.size.height);
        rows.map(move |row| &mut row[window.left * count..][..window.size.width * count])
    }

    /// The image in the middle of a `canvas`, at least as large, of one colour.
    pub(crate) fn pad(&self, canvas: Size, colour: [u8; 3]) -> Cow<'_, Image> {
        if canvas == self.size {
            return Cow::Borrowed(self);
        }
        let mut padded = Self::filled(canvas, self.channels, colour);
        let rows = self.pixels.chunks_exact(self.row_bytes());
        for (target, row) in padded.rows_mut(Window::centred(self.size, canvas)).zip(rows) {
            target.copy_from_slice(row);
        }
        Cow::Owned(padded)
    }

    /// The bytes of a PNG file.
    pub fn to_png(&self) -> Vec<u8> {
        let colour = match self.channels {
            Channels::Grey => ExtendedColorType::L8,
            Channels::Rgb => ExtendedColorType::Rgb8,
        };
        let mut bytes = Vec::new();
        PngEncoder::new(&mut bytes)
            .write_image(&self.pixels, self.width() as u32, self.height() as u32, colour)
            .expect("every image is a valid PNG, and writing to memory cannot fail");
        bytes
    }

    /// Writes a PNG file.
    pub fn save_png(&self, path: impl AsRef<Path>) -> Result<()> {
        std::fs::write(&path, self.to_png()).map_err(Error::io(path.as_ref()))
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Image({}, {:?})", self.size, self.channels)
    }
}

/// Chains steps that may each leave the image as it is, and copies nothing when they do.
pub(crate) trait Then<'a> {
    fn then(self, step: impl FnOnce(&Image) -> Cow<'_, Image>) -> Cow<'a, Image>;
}

impl<'a> Then<'a> for Cow<'a, Image> {
    fn then(self, step: impl FnOnce(&Image) -> Cow<'_, Image>) -> Cow<'a, Image> {
        match step(&self) {
            Cow::Owned(changed) => Cow::Owned(changed),
            Cow::Borrowed(_) => self,
        }
    }
}

pub(crate) fn luma([red, green, blue]: [u8; 3]) -> u8 {
    ((19595 * u32::from(red) + 38470 * u32::from(green) + 7471 * u32::from(blue) + 0x8000) >> 16) as u8
}

fn require_layout(size: Size, channels: usize, length: usize) -> Result<()> {
    require((1..=MAX_PIXELS).contains(&size.area()), || {
        format!("an image cannot be {size}; it needs between 1 and {MAX_PIXELS} pixels")
    })?;
    let expected = size.area() * channels;
    require(length == expected, || {
        format!("a {size} image with {channels} bytes per pixel needs {expected} bytes, not {length}")
    })
}
