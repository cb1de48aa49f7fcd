//! The one resampler: Pillow's antialiased bilinear filter.

use std::borrow::Cow;
use std::cell::RefCell;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U8x3};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};

use crate::{Channels, Image, Size};

thread_local! {
    // Holds the buffer between the two passes, which would otherwise be allocated for each image.
    static RESIZER: RefCell<Resizer> = RefCell::new(Resizer::new());
}

impl Image {
    /// The whole image at another size, through a triangle filter that widens as the image shrinks.
    ///
    /// # Panics
    /// If `size` has no pixels.
    #[track_caller]
    pub fn resize(&self, size: impl Into<Size>) -> Cow<'_, Image> {
        let size = size.into();
        assert!(size.area() > 0, "resize: an image cannot be {size}");
        if size == self.size() {
            return Cow::Borrowed(self);
        }
        Cow::Owned(self.resize_region([0, 0, self.width(), self.height()].map(|pixels| pixels as f64), size))
    }

    /// Resizes the part whose left, top, width and height are `region`, which need not be whole pixels.
    pub(crate) fn resize_region(&self, region: [f64; 4], size: Size) -> Image {
        let pixels = match self.channels() {
            Channels::Grey => resample::<U8>(self, region, size),
            Channels::Rgb => resample::<U8x3>(self, region, size),
        };
        Image::new(size, self.channels(), pixels)
    }
}

// Naming the pixel type keeps the library's eleven others out of the binary.
fn resample<Pixel: PixelTrait>(image: &Image, [left, top, width, height]: [f64; 4], size: Size) -> Vec<u8> {
    const FITS: &str = "each buffer holds exactly the pixels of its image";
    let mut pixels = vec![0; size.area() * image.channels().count()];
    let source =
        TypedImageRef::<Pixel>::from_buffer(image.width() as u32, image.height() as u32, image.pixels());
    let target = TypedImage::<Pixel>::from_buffer(size.width as u32, size.height as u32, &mut pixels);
    let options = ResizeOptions::new()
        .resize_alg(ResizeAlg::Convolution(FilterType::Bilinear))
        .crop(left, top, width, height);
    RESIZER
        .with_borrow_mut(|resizer| {
            resizer.resize_typed(&source.expect(FITS), &mut target.expect(FITS), &options)
        })
        .expect("the region lies in the source, and both images have pixels");
    pixels
}
