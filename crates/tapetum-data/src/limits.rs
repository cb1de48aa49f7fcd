//! Bounds on input, set above what people really bring. Past one, the refusal is quick and names it.

/// The most pixels in one image. A 200-megapixel phone photo fits.
pub const MAX_PIXELS: usize = 256_000_000;

/// The most bytes in one image file, table or unpacked idx file.
pub const MAX_FILE_BYTES: u64 = 2 << 30;

/// An archive may unpack to this many times its own size, or to [`MAX_FILE_BYTES`] if that is more.
pub const MAX_EXPANSION: u64 = 100;

/// The longest side of the images that a model is given.
pub const MAX_SIDE: usize = 8192;

/// The most bytes of pixels in one batch.
pub const MAX_BATCH_BYTES: usize = 4 << 30;
