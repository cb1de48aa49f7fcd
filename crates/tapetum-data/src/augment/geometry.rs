//! Crop, flip, rotation, zoom and warp, composed so that the image is resampled once.

use std::borrow::Cow;

use super::Augment;
use super::homography::Homography;
use super::symmetry::Symmetry;
use super::warp::warp;
use crate::pixels::Then;
use crate::{Image, Preprocess, Random, Resize, Size, Window};

/// How often each of rotation, zoom, warp, brightness and contrast applies.
pub(super) const PROBABILITY: f32 = 0.75;

/// Past this many source pixels for each pixel of the result, bilinear sampling starts to skip some.
const MOST_SHRINK: f32 = 1.5;

/// A square inside the frame, whose coordinates run from −1 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Inset {
    pub scale: f32,
    pub centre: [f32; 2],
}

impl Inset {
    pub const WHOLE: Self = Self { scale: 1.0, centre: [0.0; 2] };

    fn draw(scale: f32, random: &mut Random) -> Self {
        Self { scale, centre: [(); 2].map(|()| (1.0 - scale) * random.uniform(-1.0, 1.0)) }
    }

    fn map(self) -> Homography {
        Homography::scale_and_shift([self.scale; 2], self.centre)
    }
}

/// One image's geometric choices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Geometry {
    /// The part of the source that would fill the result if nothing else applied.
    pub frame: Window,
    pub crop: Inset,
    pub symmetry: Symmetry,
    pub degrees: f32,
    pub zoom: Inset,
    pub tilt: [f32; 2],
}

impl Geometry {
    pub fn draw(augment: &Augment, source: Size, preprocess: &Preprocess, random: &mut Random) -> Self {
        let whole =
            if preprocess.resize == Resize::Crop { preprocess.size.fit_inside(source) } else { source };
        let (frame, crop) = if augment.max_stretch > 1.0 {
            (stretched_frame(augment, source, whole, random).unwrap_or(whole), Inset::WHOLE)
        } else {
            (whole, Inset::draw(random.uniform(augment.min_scale, 1.0).sqrt(), random))
        };
        let magnification = sometimes(1.0, 1.0, augment.max_zoom, random);
        Self {
            frame: place(frame, source, random),
            crop,
            symmetry: Symmetry::draw(augment.flip, preprocess.size, random),
            degrees: sometimes(0.0, -augment.max_rotate, augment.max_rotate, random),
            zoom: Inset::draw(1.0 / magnification, random),
            tilt: [(); 2].map(|()| sometimes(0.0, -augment.max_warp, augment.max_warp, random)),
        }
    }

    /// Renders the frame and the crop alone, through the resampler that validation uses.
    pub fn cut<'a>(&self, source: Cow<'a, Image>, size: Size) -> Cow<'a, Image> {
        let Self { frame, crop, .. } = *self;
        let inner = frame.size.scaled(crop.scale);
        let offset = |outer: usize, inner: usize, centre: f32| {
            (((outer as f32 * (1.0 + centre) - inner as f32) / 2.0).round() as usize).min(outer - inner)
        };
        let left = frame.left + offset(frame.size.width, inner.width, crop.centre[0]);
        let top = frame.top + offset(frame.size.height, inner.height, crop.centre[1]);
        source.then(|image| image.crop(Window { left, top, size: inner })).then(|image| image.resize(size))
    }

    /// Renders every step.
    pub fn warp(&self, source: &Image, size: Size) -> Image {
        let sides = |size: Size| [size.width as f32, size.height as f32];
        let (full, frame, result) = (sides(source.size()), sides(self.frame.size), sides(size));

        let sampled = [0, 1].map(|axis| {
            let shrink = frame[axis] * self.crop.scale * self.zoom.scale / result[axis];
            let length = if shrink > MOST_SHRINK { full[axis] / shrink } else { full[axis] };
            length.round().max(2.0)
        });
        let source = source.resize((sampled[0] as usize, sampled[1] as usize));

        let corner = [self.frame.left as f32, self.frame.top as f32];
        let half_frame = [0, 1].map(|axis| frame[axis] / 2.0 * sampled[axis] / full[axis]);
        let centre = [0, 1].map(|axis| corner[axis] * sampled[axis] / full[axis] + half_frame[axis] - 0.5);
        let map = Homography::scale_and_shift(half_frame, centre)
            * Homography::tilt(self.tilt[0], self.tilt[1])
            * Homography::rotation(self.degrees, result[0] / result[1])
            * self.zoom.map()
            * self.crop.map()
            * self.symmetry.map()
            * Homography::scale_and_shift(result.map(|side| 2.0 / side), result.map(|side| 1.0 / side - 1.0));
        warp(&source, map, size)
    }
}

/// A uniform draw with the standard probability, and otherwise `neutral`.
pub(super) fn sometimes(neutral: f32, low: f32, high: f32, random: &mut Random) -> f32 {
    if random.chance(PROBABILITY) { random.uniform(low, high) } else { neutral }
}

/// A window of `size` anywhere inside `bounds`.
pub(super) fn place(size: Size, bounds: Size, random: &mut Random) -> Window {
    Window {
        left: random.up_to(bounds.width - size.width),
        top: random.up_to(bounds.height - size.height),
        size,
    }
}

/// A size that fits in `bounds`, from up to ten draws of its share of the area and of its width over its height.
pub(super) fn fitting_size(bounds: Size, mut draw: impl FnMut() -> (f32, f32)) -> Option<Size> {
    let sizes = (0..10).map(|_| {
        let (share, aspect) = draw();
        let area = share * bounds.area() as f32;
        Size::new((area * aspect).sqrt().round() as usize, (area / aspect).sqrt().round() as usize)
    });
    sizes.into_iter().find(|&size| size.area() > 0 && size.capped(bounds) == size)
}

/// The size of a random resized crop, whose shape varies around that of `unstretched`.
fn stretched_frame(augment: &Augment, source: Size, unstretched: Size, random: &mut Random) -> Option<Size> {
    let aspect = unstretched.width as f32 / unstretched.height as f32;
    fitting_size(source, || {
        (
            random.uniform(augment.min_scale, 1.0),
            aspect * random.log_uniform(1.0 / augment.max_stretch, augment.max_stretch),
        )
    })
}
