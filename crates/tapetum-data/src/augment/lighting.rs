//! Brightness and contrast on the logits of the pixels, as one look-up table.

use std::sync::LazyLock;

use super::geometry::{PROBABILITY, sometimes};
use crate::{Image, Random};

/// Logits are counted in steps, this many to a unit.
const STEPS: i32 = 1024;

/// Past this logit every level is 0 or 255.
const REACH: i32 = 7 * STEPS;

// With both curves tabulated, the table of a 28-pixel image takes less time than applying it.
static LOGITS: LazyLock<[i32; 256]> =
    LazyLock::new(|| std::array::from_fn(|level| logit(level as f32 / 255.0)));
static LEVELS: LazyLock<[u8; 2 * REACH as usize + 1]> = LazyLock::new(|| {
    std::array::from_fn(|step| {
        (255.0 / (1.0 + ((REACH - step as i32) as f32 / STEPS as f32).exp())).round() as u8
    })
});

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
        let (shift, factor, levels) =
            (logit(self.brightness), (self.contrast * STEPS as f32).round() as i32, &*LEVELS);
        let table = LOGITS
            .map(|logit| levels[(((logit + shift) * factor / STEPS).clamp(-REACH, REACH) + REACH) as usize]);
        look_up(image, &table);
    }
}

pub(super) fn look_up(image: &mut Image, table: &[u8; 256]) {
    image.pixels_mut().iter_mut().for_each(|level| *level = table[usize::from(*level)]);
}

fn logit(value: f32) -> i32 {
    let value = value.clamp(1e-7, 1.0 - 1e-7);
    ((value / (1.0 - value)).ln() * STEPS as f32).round() as i32
}
