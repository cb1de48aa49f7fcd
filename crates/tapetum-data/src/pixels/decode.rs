//! From a file's bytes to upright, opaque, 8-bit pixels.

use std::borrow::Cow;
use std::io::{Cursor, ErrorKind};
use std::panic;
use std::path::Path;

use image::metadata::Orientation::{
    self, FlipHorizontal, FlipVertical, Rotate90, Rotate90FlipH, Rotate180, Rotate270, Rotate270FlipH,
};
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};

use super::{Then, format, jpeg, tiff};
use crate::{
    Channels, Image, ImageFault, MAX_FILE_BYTES, MAX_PIXELS, Preprocess, Result, Size, Window, file,
};

pub(crate) const WHITE: [u8; 3] = [255; 3];

#[derive(Clone, Copy)]
pub(crate) struct Decoder {
    pub background: [u8; 3],
    /// What the image is for, and how many pixels per axis to keep for each pixel of that.
    pub target: Option<(Preprocess, f32)>,
}

pub(crate) struct Decoded<'a> {
    pub image: Cow<'a, Image>,
    /// The upright size at full scale.
    pub size: Size,
    /// How many times smaller `image` is than that, before rounding up.
    pub reduction: usize,
    /// For each axis, whether the part pixel that rounding adds comes first.
    overhang_leads: [bool; 2],
    pub exif: Option<Vec<u8>>,
}

impl<'a> Decoded<'a> {
    pub fn whole(image: Cow<'a, Image>) -> Self {
        Self { size: image.size(), image, reduction: 1, overhang_leads: [false; 2], exif: None }
    }

    /// A `window` of the full-scale picture, resized to `size`.
    pub fn render(self, window: Window, size: Size) -> Cow<'a, Image> {
        if self.reduction == 1 {
            return self.image.then(|image| image.crop(window)).then(|image| image.resize(size));
        }
        // Rounding the window to reduced pixels would shift the result against that of a full decode.
        let reduced = |pixels: usize| pixels as f64 / self.reduction as f64;
        let overhang =
            |leads: bool, full: usize| if leads { full.next_multiple_of(self.reduction) - full } else { 0 };
        let left = window.left + overhang(self.overhang_leads[0], self.size.width);
        let top = window.top + overhang(self.overhang_leads[1], self.size.height);
        Cow::Owned(
            self.image.resize_region([left, top, window.size.width, window.size.height].map(reduced), size),
        )
    }
}

/// An image as its format stores it.
pub(super) struct Stored {
    pub image: DynamicImage,
    pub full_size: Size,
    pub reduction: usize,
    pub orientation: Orientation,
    pub exif: Option<Vec<u8>>,
}

impl Decoder {
    pub const FULL_SIZE: Self = Self { background: WHITE, target: None };

    pub fn open(&self, path: &Path) -> Result<Decoded<'static>> {
        self.decode(&file::read(path)?).map_err(|fault| fault.named(path.display()))
    }

    pub fn unnamed(&self, bytes: &[u8]) -> Result<Decoded<'static>> {
        self.decode(bytes).map_err(|fault| fault.named("image bytes"))
    }

    pub fn decode(&self, bytes: &[u8]) -> Result<Decoded<'static>, ImageFault> {
        let (format, name) = format::recognise(bytes)?;
        // A decoder's bug on one odd file must cost that file, not the run.
        let stored = panic::catch_unwind(|| match format {
            ImageFormat::Jpeg => jpeg::decode(bytes, |upright| self.spare_detail(upright)),
            ImageFormat::Tiff => tiff::decode(bytes),
            _ => decode_other(bytes, format, name),
        });
        let Stored { mut image, full_size, reduction, orientation, exif } =
            stored.unwrap_or_else(|_| Err(ImageFault::damaged(name, "its decoder gave up")))?;
        image.apply_orientation(orientation);
        let overhang_leads = [
            matches!(orientation, FlipHorizontal | Rotate90 | Rotate180 | Rotate270FlipH),
            matches!(orientation, FlipVertical | Rotate270 | Rotate180 | Rotate270FlipH),
        ];
        let image = Cow::Owned(self.flatten(image));
        Ok(Decoded { image, size: upright(full_size, orientation), reduction, overhang_leads, exif })
    }

    /// By how much an image of this size may shrink while it is decoded.
    fn spare_detail(&self, size: Size) -> f32 {
        self.target.map_or(1.0, |(preprocess, headroom)| preprocess.reduction(size) / headroom)
    }

    fn flatten(&self, image: DynamicImage) -> Image {
        let size = Size::new(image.width() as usize, image.height() as usize);
        if image.color().has_alpha() {
            Image::blended(size, &image.into_rgba8(), self.background)
        } else if image.color().has_color() {
            Image::new(size, Channels::Rgb, image.into_rgb8().into_raw())
        } else {
            Image::new(size, Channels::Grey, image.into_luma8().into_raw())
        }
    }
}

pub(super) fn upright(size: Size, orientation: Orientation) -> Size {
    match orientation {
        Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH => size.transposed(),
        _ => size,
    }
}

/// Checks a header's size before any memory is set aside for it.
pub(super) fn within_limit(size: Size, format: &'static str) -> Result<Size, ImageFault> {
    match size.area() {
        0 => Err(ImageFault::damaged(format, "it has no pixels")),
        1..=MAX_PIXELS => Ok(size),
        _ => Err(ImageFault::TooManyPixels(size)),
    }
}

pub(super) fn decode_other(
    bytes: &[u8],
    format: ImageFormat,
    name: &'static str,
) -> Result<Stored, ImageFault> {
    let fault = |error| match error {
        ImageError::IoError(cause) if cause.kind() == ErrorKind::UnexpectedEof => ImageFault::Truncated(name),
        ImageError::Unsupported(cause) => ImageFault::Unsupported(format!("this kind of {name} ({cause})")),
        ImageError::Limits(_) => ImageFault::TooManyBytes,
        other => ImageFault::damaged(name, other),
    };
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(MAX_FILE_BYTES);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(fault)?;
    let (width, height) = decoder.dimensions();
    let full_size = within_limit(Size::new(width as usize, height as usize), name)?;
    if decoder.total_bytes() > MAX_FILE_BYTES {
        return Err(ImageFault::TooManyBytes);
    }
    // Viewers show a picture whose metadata is broken, so it is usable here too.
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let exif = decoder.exif_metadata().unwrap_or_default();
    Ok(Stored {
        image: DynamicImage::from_decoder(decoder).map_err(fault)?,
        full_size,
        reduction: 1,
        orientation,
        exif,
    })
}
