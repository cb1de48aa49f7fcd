//! How any image becomes a model's input.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Then;
use super::decode::{Decoded, Decoder, WHITE};
use crate::error::{choose, require};
use crate::{Channels, Error, Image, MAX_SIDE, Result, Size, Window};

/// A JPEG is decoded at a reduced scale only while it keeps this many pixels, along each axis, for each
/// pixel of the result. The resampler then has the last word, as it does for every other format.
const JPEG_HEADROOM: f32 = 1.5;

/// What happens to an image whose shape differs from the model's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Resize {
    /// Take the largest centred window of the model's shape ([`Size::fit_inside`], [`Window::centred`]),
    /// then resize it.
    #[default]
    Crop,
    /// Resize the whole image to fit inside the model's size, then centre it on the background.
    Pad,
    /// Resize the whole image, whatever that does to its shape.
    Squish,
}

impl fmt::Display for Resize {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Crop => "crop",
            Self::Pad => "pad",
            Self::Squish => "squish",
        })
    }
}

impl FromStr for Resize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        choose(text, "a way to resize", [Self::Crop, Self::Pad, Self::Squish])
    }
}

/// Turns any image into exactly what validation saw. A model file stores it.
///
/// ```
/// use tapetum_data::{Channels, Image, Preprocess, Resize};
///
/// let preprocess = Preprocess { resize: Resize::Pad, ..Preprocess::new(64) };
/// let strip = Image::from_pixels((300, 100), Channels::Grey, vec![0; 30_000])?;
/// assert_eq!(preprocess.apply(&strip).pixels().len(), 64 * 64 * 3);
/// # Ok::<(), tapetum_data::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Stored")]
pub struct Preprocess {
    /// The size of the model's input.
    pub size: Size,
    /// How other shapes are brought to that size.
    pub resize: Resize,
    /// The model's channels.
    pub channels: Channels,
    /// The colour behind transparent pixels and around a padded image.
    pub background: [u8; 3],
}

/// A [`Preprocess`] as read from a file, before its size is checked.
#[derive(Deserialize)]
struct Stored {
    size: Size,
    resize: Resize,
    channels: Channels,
    background: [u8; 3],
}

impl TryFrom<Stored> for Preprocess {
    type Error = Error;

    fn try_from(Stored { size, resize, channels, background }: Stored) -> Result<Self> {
        Self { size, resize, channels, background }.checked()
    }
}

impl Preprocess {
    /// A centre crop to `size`, in RGB, on white.
    pub fn new(size: impl Into<Size>) -> Self {
        Self { size: size.into(), resize: Resize::Crop, channels: Channels::Rgb, background: WHITE }
    }

    /// Prepares the image in a file.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Image> {
        Ok(self.finish(self.checked()?.decoder(1.0).open(path.as_ref())?).into_owned())
    }

    /// Prepares the bytes of a file.
    pub fn decode(&self, bytes: &[u8]) -> Result<Image> {
        Ok(self.finish(self.checked()?.decoder(1.0).unnamed(bytes)?).into_owned())
    }

    /// Prepares an image in memory. One that is already prepared comes back as it is.
    ///
    /// # Panics
    /// If the size has no pixels.
    pub fn apply<'a>(&self, image: &'a Image) -> Cow<'a, Image> {
        self.finish(Decoded::whole(Cow::Borrowed(image)))
    }

    pub(crate) fn finish<'a>(&self, decoded: Decoded<'a>) -> Cow<'a, Image> {
        let original = decoded.size;
        let (kept, size) = match self.resize {
            Resize::Crop => (self.size.fit_inside(original), self.size),
            Resize::Pad => (original, original.fit_inside(self.size)),
            Resize::Squish => (original, self.size),
        };
        let sized = decoded.render(Window::centred(kept, original), size);
        sized
            .then(|image| image.to_channels(self.channels))
            .then(|image| image.pad(self.size, self.background))
    }

    /// The shape of a batch of `images`: `[images, height, width, channels]`.
    pub fn batch_shape(&self, images: usize) -> [usize; 4] {
        [images, self.size.height, self.size.width, self.channels.count()]
    }

    pub(crate) fn image_bytes(&self) -> usize {
        self.size.area() * self.channels.count()
    }

    /// Pixels of an image of `original` size for each pixel of the result, along the axis that has fewest.
    pub(crate) fn reduction(&self, original: Size) -> f32 {
        let across = original.width as f32 / self.size.width as f32;
        let down = original.height as f32 / self.size.height as f32;
        if self.resize == Resize::Pad { across.max(down) } else { across.min(down) }
    }

    /// A decoder that keeps enough detail for a result `oversampling` times as large as this one.
    pub(crate) fn decoder(self, oversampling: f32) -> Decoder {
        Decoder { background: self.background, target: Some((self, oversampling.max(JPEG_HEADROOM))) }
    }

    pub(crate) fn checked(self) -> Result<Self> {
        let fits = |side| (1..=MAX_SIDE).contains(&side);
        require(fits(self.size.width) && fits(self.size.height), || {
            format!("images cannot be resized to {}; give sides from 1 to {MAX_SIDE}", self.size)
        })?;
        Ok(self)
    }
}
