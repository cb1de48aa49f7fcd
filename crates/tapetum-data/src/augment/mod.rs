//! Random changes to training images, all in 8 bits.

mod erase;
mod geometry;
mod homography;
mod lighting;
mod operation;
mod policy;
mod shift;
mod symmetry;
#[cfg(test)]
mod tests;
mod warp;

use std::borrow::Cow;
use std::ops::RangeInclusive;

pub use operation::Operation;
pub use policy::Policy;
use serde::{Deserialize, Serialize};
pub use symmetry::Flip;

use self::geometry::Geometry;
use self::lighting::Lighting;
use self::symmetry::Symmetry;
use crate::error::require;
use crate::loader::store::View;
use crate::{Image, MAX_SIDE, Preprocess, Random, Result};

/// Pre-sizing keeps at most this many pixels per axis for each pixel of the result. The smallest crops are
/// then enlarged a little, and the cache is a fraction of the size.
const MOST_OVERSAMPLING: f32 = 2.0;

/// The user's own change to each training image, after the built-in ones. Any closure of this shape is one.
///
/// Validation and prediction never see it, because a model file could not carry it.
pub trait Transform: Send + Sync {
    /// Changes `image`, keeping its size and channels. Drawing only from `random` keeps runs repeatable.
    fn apply(&self, image: &mut Image, random: &mut Random);
}

impl<Function: Fn(&mut Image, &mut Random) + Send + Sync> Transform for Function {
    fn apply(&self, image: &mut Image, random: &mut Random) {
        self(image, random);
    }
}

/// What happens to each training image, in this order: crop, flip, rotation, zoom and warp in one
/// resampling; shift; lighting; policy; erasing.
///
/// ```
/// use tapetum_data::{Augment, Flip, Policy};
///
/// let photos = Augment::standard().min_scale(0.75);
/// let cells = Augment::standard().flip(Flip::All).max_warp(0.0);
/// let small = Augment::pad_crop(4).flip(Flip::Horizontal).policy(Policy::Cifar10).erase(0.25);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Augment {
    flip: Flip,
    min_scale: f32,
    max_stretch: f32,
    max_rotate: f32,
    max_zoom: f32,
    max_warp: f32,
    max_shift: usize,
    max_lighting: f32,
    policy: Option<Policy>,
    erase: f32,
}

impl Augment {
    /// Training sees exactly what validation would.
    pub fn none() -> Self {
        Self {
            flip: Flip::None,
            min_scale: 1.0,
            max_stretch: 1.0,
            max_rotate: 0.0,
            max_zoom: 1.0,
            max_warp: 0.0,
            max_shift: 0,
            max_lighting: 0.0,
            policy: None,
            erase: 0.0,
        }
    }

    /// fastai's `aug_transforms`: a horizontal flip, and each with probability 0.75 a rotation up to 10°,
    /// a zoom up to 1.1, a warp up to 0.2 and lighting up to 0.2.
    pub fn standard() -> Self {
        Self::none().flip(Flip::Horizontal).max_rotate(10.0).max_zoom(1.1).max_warp(0.2).max_lighting(0.2)
    }

    /// For small images: pads each side with `padding` black pixels, and crops back to size anywhere.
    pub fn pad_crop(padding: usize) -> Self {
        Self::none().max_shift(padding)
    }

    /// A window of 8% to 100% of the image, with an aspect from 3/4 to 4/3 of the model's.
    pub fn random_resized_crop() -> Self {
        Self::none().min_scale(0.08).max_stretch(4.0 / 3.0)
    }

    /// Which mirror images to draw from.
    pub fn flip(self, flip: Flip) -> Self {
        Self { flip, ..self }
    }

    /// The least share of the area that the random crop keeps.
    pub fn min_scale(self, min_scale: f32) -> Self {
        Self { min_scale, ..self }
    }

    /// The most that the crop's aspect differs from the model's, as a factor.
    pub fn max_stretch(self, max_stretch: f32) -> Self {
        Self { max_stretch, ..self }
    }

    /// The largest rotation either way, in degrees.
    pub fn max_rotate(self, max_rotate: f32) -> Self {
        Self { max_rotate, ..self }
    }

    /// The largest magnification.
    pub fn max_zoom(self, max_zoom: f32) -> Self {
        Self { max_zoom, ..self }
    }

    /// The strongest change of perspective.
    pub fn max_warp(self, max_warp: f32) -> Self {
        Self { max_warp, ..self }
    }

    /// The longest move along each axis, in whole pixels, with black where the image was.
    pub fn max_shift(self, max_shift: usize) -> Self {
        Self { max_shift, ..self }
    }

    /// The strongest change of brightness and contrast.
    pub fn max_lighting(self, max_lighting: f32) -> Self {
        Self { max_lighting, ..self }
    }

    /// Adds AutoAugment or TrivialAugment.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// Fills a random rectangle with noise, with this probability.
    pub fn erase(self, probability: f32) -> Self {
        Self { erase: probability, ..self }
    }

    /// The mirror images that it draws from.
    pub fn flips(&self) -> Flip {
        self.flip
    }

    pub(crate) fn check(&self) -> Result<()> {
        let ranges: [(&str, f32, RangeInclusive<f32>); 8] = [
            ("min_scale", self.min_scale, 0.001..=1.0),
            ("max_stretch", self.max_stretch, 1.0..=10.0),
            ("max_rotate", self.max_rotate, 0.0..=180.0),
            ("max_zoom", self.max_zoom, 1.0..=10.0),
            ("max_warp", self.max_warp, 0.0..=0.45),
            ("max_shift", self.max_shift as f32, 0.0..=MAX_SIDE as f32),
            ("max_lighting", self.max_lighting, 0.0..=0.95),
            ("erase", self.erase, 0.0..=1.0),
        ];
        ranges.into_iter().try_for_each(|(name, value, range)| {
            require(range.contains(&value), || {
                format!("{name} cannot be {value}; give a value from {} to {}", range.start(), range.end())
            })
        })
    }

    fn warps(&self) -> bool {
        self.max_rotate > 0.0 || self.max_zoom > 1.0 || self.max_warp > 0.0
    }

    /// What [`Augment::render`] starts from. If that is the plain view, it must already be preprocessed.
    pub(crate) fn view(&self) -> View {
        if self.warps() || self.min_scale < 1.0 || self.max_stretch > 1.0 { View::Roomy } else { View::Plain }
    }

    /// The pixels per axis, for each pixel of the result, that the closest view needs.
    pub(crate) fn oversampling(&self) -> f32 {
        (self.max_zoom * (self.max_stretch / self.min_scale).sqrt()).min(MOST_OVERSAMPLING)
    }

    pub(crate) fn render<'a>(
        &self,
        source: Cow<'a, Image>,
        preprocess: &Preprocess,
        random: &mut Random,
    ) -> Cow<'a, Image> {
        let size = preprocess.size;
        let (mut image, symmetry) = if self.view() == View::Plain {
            (source, Symmetry::draw(self.flip, size, random))
        } else {
            let geometry = Geometry::draw(self, source.size(), preprocess, random);
            if self.warps() {
                (Cow::Owned(geometry.warp(&source, size)), Symmetry::default())
            } else {
                (geometry.cut(source, size), geometry.symmetry)
            }
        };
        if symmetry != Symmetry::default() {
            symmetry.apply(image.to_mut());
        }
        if self.max_shift > 0 {
            let [right, down] =
                [(); 2].map(|()| random.up_to(2 * self.max_shift) as isize - self.max_shift as isize);
            image = Cow::Owned(shift::shift(&image, right, down));
        }
        let lighting = Lighting::draw(self.max_lighting, random);
        if lighting != Lighting::NEUTRAL {
            lighting.apply(image.to_mut());
        }
        for operation in self.policy.iter().flat_map(|policy| policy.draw(size, random)).flatten() {
            operation.apply(image.to_mut());
        }
        if random.chance(self.erase) {
            erase::erase(image.to_mut(), random);
        }
        image
    }
}
