//! TIFF, with the two ordinary kinds that the `image` crate refuses: palette, and JPEG-compressed YCbCr.
//!
//! Its decoder reads their samples once the header calls them grey or RGB. The colours are then made here.

use std::io::Cursor;

use image::{DynamicImage, ImageFormat, Rgb, RgbImage};
use tiff::decoder::Decoder;
use tiff::tags::{CompressionMethod, PhotometricInterpretation as Kind, Tag};

use super::decode::{Stored, decode_other};
use crate::ImageFault;

const NAME: &str = "TIFF";

enum Colours {
    /// All the reds, all the greens, then all the blues, in 16 bits.
    Palette(Vec<u16>),
    YCbCr,
}

pub(super) fn decode(bytes: &[u8]) -> Result<Stored, ImageFault> {
    let Some((relabelled, colours)) = relabel(bytes) else {
        return decode_other(bytes, ImageFormat::Tiff, NAME);
    };
    let stored = decode_other(&relabelled, ImageFormat::Tiff, NAME)?;
    let mut image: RgbImage = stored.image.into_rgb8();
    for Rgb(pixel) in image.pixels_mut() {
        *pixel = match &colours {
            Colours::Palette(palette) => {
                let entries = palette.len() / 3;
                // Samples of fewer than 8 bits have been scaled up to 255.
                let entry = usize::from(pixel[0]) * (entries - 1) / 255;
                [0, 1, 2].map(|channel| (palette[channel * entries + entry] >> 8) as u8)
            }
            Colours::YCbCr => from_ycbcr(*pixel),
        };
    }
    Ok(Stored { image: DynamicImage::ImageRgb8(image), ..stored })
}

/// A copy of the file that the decoder accepts, if it is of one of the two kinds.
fn relabel(bytes: &[u8]) -> Option<(Vec<u8>, Colours)> {
    let mut decoder = Decoder::new(Cursor::new(bytes)).ok()?;
    let kind = Kind::from_u16(decoder.get_tag_unsigned(Tag::PhotometricInterpretation).ok()?)?;
    let is_jpeg =
        decoder.get_tag_unsigned(Tag::Compression).ok() == Some(CompressionMethod::ModernJPEG.to_u16());
    let (accepted, colours) = match kind {
        Kind::RGBPalette => {
            let palette = decoder
                .get_tag_u16_vec(Tag::ColorMap)
                .ok()
                .filter(|palette| (3..=3 * 256).contains(&palette.len()))?;
            (Kind::BlackIsZero, Colours::Palette(palette))
        }
        Kind::YCbCr if is_jpeg => (Kind::RGB, Colours::YCbCr),
        _ => return None,
    };
    // A directory entry of 12 bytes: the tag, the type "short", a count of one in 32 bits, and the value.
    let entry = |kind: Kind| {
        let (tag, short, value) = (Tag::PhotometricInterpretation.to_u16(), 3, kind.to_u16());
        match bytes[0] {
            b'I' => [tag, short, 1, 0, value].map(u16::to_le_bytes).concat(),
            _ => [tag, short, 0, 1, value].map(u16::to_be_bytes).concat(),
        }
    };
    let (old, new) = (entry(kind), entry(accepted));
    let directory = usize::try_from(decoder.ifd_pointer()?.0).ok()?;
    let position = directory + bytes.get(directory..)?.windows(old.len()).position(|window| window == old)?;
    Some(([&bytes[..position], &new, &bytes[position + old.len()..]].concat(), colours))
}

/// JPEG's full-range ITU-R 601.
fn from_ycbcr(pixel: [u8; 3]) -> [u8; 3] {
    let [luma, blue, red] = [f32::from(pixel[0]), f32::from(pixel[1]) - 128.0, f32::from(pixel[2]) - 128.0];
    [1.402 * red, -0.344_136 * blue - 0.714_136 * red, 1.772 * blue].map(|chroma| (luma + chroma + 0.5) as u8)
}
