//! JPEG, decoded at a half, a quarter or an eighth of its size when that is enough.

use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer};
use zune_core::bytestream::ZCursor;
use zune_core::colorspace::ColorSpace;
use zune_core::options::DecoderOptions;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::{JpegDecoder, JpegScale};

use super::decode::{Stored, upright, within_limit};
use crate::{ImageFault, Size};

const NAME: &str = "JPEG";

/// Decodes `bytes`. `spare_detail` says by how much an image of a given upright size may shrink.
pub(super) fn decode(bytes: &[u8], spare_detail: impl Fn(Size) -> f32) -> Result<Stored, ImageFault> {
    let longest_side = usize::from(u16::MAX);
    let options = DecoderOptions::default().set_max_width(longest_side).set_max_height(longest_side);
    // Cameras leave harmless padding between headers, so those are read leniently.
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options.set_strict_mode(false));
    decoder.decode_headers().map_err(fault)?;

    let full_size = within_limit(decoder.dimensions().unwrap_or_default().into(), NAME)?;
    let exif = decoder.exif().cloned();
    let orientation =
        exif.as_deref().and_then(Orientation::from_exif_chunk).unwrap_or(Orientation::NoTransforms);
    let scale = match spare_detail(upright(full_size, orientation)) {
        8.0.. => Some(JpegScale::Eighth),
        4.0.. => Some(JpegScale::Quarter),
        2.0.. => Some(JpegScale::Half),
        _ => None,
    };
    let is_grey = decoder.input_colorspace() == Some(ColorSpace::Luma);
    let colours = if is_grey { ColorSpace::Luma } else { ColorSpace::RGB };
    // The pixels are read strictly: otherwise whatever is missing comes out grey, with no error.
    decoder.set_options(options.set_strict_mode(true).jpeg_set_scale(scale).jpeg_set_out_colorspace(colours));
    let pixels = decoder.decode().map_err(fault)?;

    let (width, height) = decoder.output_dimensions().unwrap_or_default();
    let image = if is_grey {
        ImageBuffer::from_raw(width as u32, height as u32, pixels).map(DynamicImage::ImageLuma8)
    } else {
        ImageBuffer::from_raw(width as u32, height as u32, pixels).map(DynamicImage::ImageRgb8)
    };
    let image = image.ok_or_else(|| ImageFault::damaged(NAME, "its pixels do not match its header"))?;
    Ok(Stored { image, full_size, reduction: scale.map_or(1, JpegScale::denominator), orientation, exif })
}

fn fault(error: DecodeErrors) -> ImageFault {
    match error {
        _ if error.is_recoverable_eof() => ImageFault::Truncated(NAME),
        DecodeErrors::Unsupported(scheme) => {
            ImageFault::Unsupported(format!("this kind of JPEG ({scheme:?})"))
        }
        other => ImageFault::damaged(NAME, other),
    }
}
