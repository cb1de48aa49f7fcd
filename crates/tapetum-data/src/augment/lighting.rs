//! Brightness and contrast on the logits of the pixels, as one look-up table.

use std::sync::LazyLock;

use super::geometry::{PROBABILITY, sometimes};
use crate::{Image, Random};

static LOGITS: LazyLock<[f32; 256]> =
    LazyLock::new(|| std::array::from_fn(|level| logit(level as f32 / 255.0)));

/// One image's lighting choices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Lighting {
    /// What mid-grey becomes before the contrast applies, between 0 and 1.
    pub brightness: f32,
    /// The factor on the logits.
    pub contrast: f32,
}

impl Lighting {
    pub const NEUTRAL: Self = Self { brightness: 0.5, contrast: 1.0 };

    pub fn draw(strength: f32, random: &mut Random) -> Self {
        if strength == 0.0 {
            return Self::NEUTRAL;
        }
        let brightness = sometimes(0.5, 0.5 - strength / 2.0, 0.5 + strength / 2.0, random);
        let least = 1.0 - strength;
        let contrast = if random.chance(PROBABILITY) { random.log_uniform(least, 1.0 / least) } else { 1.0 };
        Self { brightness, contrast }
    }

    pub fn apply(self, image: &mut Image) {
        let shift = logit(self.brightness);
        let table =
            LOGITS.map(|level| (255.0 / (1.0 + (-(level + shift) * self.contrast).exp()) + 0.5) as u8);
        look_up(image, &table);
    }
}

pub(super) fn look_up(image: &mut Image, table: &[u8; 256]) {
    image.pixels_mut().iter_mut().for_each(|level| *level = table[usize::from(*level)]);
}

fn logit(value: f32) -> f32 {
    let value = value.clamp(1e-7, 1.0 - 1e-7);
    (value / (1.0 - value)).ln()
}
