//! Telling an image's format from its first bytes.

use image::ImageFormat;

use crate::ImageFault;

/// The format of `bytes` and its name, if there is a decoder for it.
pub(crate) fn recognise(bytes: &[u8]) -> Result<(ImageFormat, &'static str), ImageFault> {
    let unsupported = |name: &str| Err(ImageFault::Unsupported(name.to_owned()));
    match image::guess_format(bytes) {
        Ok(format @ ImageFormat::Jpeg) => Ok((format, "JPEG")),
        Ok(format @ ImageFormat::Png) => Ok((format, "PNG")),
        Ok(format @ ImageFormat::WebP) => Ok((format, "WebP")),
        Ok(format @ ImageFormat::Gif) => Ok((format, "GIF")),
        Ok(format @ ImageFormat::Bmp) => Ok((format, "BMP")),
        Ok(format @ ImageFormat::Tiff) => Ok((format, "TIFF")),
        Ok(format @ ImageFormat::Pnm) => Ok((format, "PNM")),
        Ok(ImageFormat::Avif) => unsupported("AVIF"),
        _ => match bytes {
            [] => Err(ImageFault::Empty),
            [_, _, _, _, b'f', b't', b'y', b'p', b'h', b'e', ..]
            | [_, _, _, _, b'f', b't', b'y', b'p', b'm', b'i', b'f', b'1', ..] => unsupported("HEIC"),
            [0xFF, 0x0A, ..] | [0, 0, 0, 0x0C, b'J', b'X', b'L', ..] => unsupported("JPEG XL"),
            [0, 0, 0, 0x0C, b'j', b'P', ..] => unsupported("JPEG 2000"),
            _ if bytes.get(128..132) == Some(b"DICM") => unsupported("DICOM"),
            _ => Err(ImageFault::NotAnImage),
        },
    }
}
