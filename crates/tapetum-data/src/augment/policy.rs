//! AutoAugment (Cubuk et al., arXiv:1805.09501) and TrivialAugment (Müller and Hutter, arXiv:2103.10158).

use serde::{Deserialize, Serialize};

use self::Kind::{
    AutoContrast, Brightness, Colour, Contrast, Equalize, Invert, Posterize, Rotate, Sharpness, ShearX,
    ShearY, Solarize, TranslateX, TranslateY,
};
use crate::{Operation, Random, Size};

/// A published way of choosing [`Operation`]s for each image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Policy {
    /// AutoAugment's 25 pairs of operations for CIFAR-10.
    Cifar10,
    /// AutoAugment's 25 pairs of operations for ImageNet.
    ImageNet,
    /// TrivialAugment: one operation at any strength, from its wide ranges.
    Trivial,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Brightness,
    Colour,
    Contrast,
    Sharpness,
    Posterize,
    Solarize,
    AutoContrast,
    Equalize,
    Invert,
}

/// An operation, its probability, and its strength from 0 to 9.
pub(super) type Step = (Kind, f32, u8);

pub(super) const CIFAR10: [[Step; 2]; 25] = [
    [(Invert, 0.1, 0), (Contrast, 0.2, 6)],
    [(Rotate, 0.7, 2), (TranslateX, 0.3, 9)],
    [(Sharpness, 0.8, 1), (Sharpness, 0.9, 3)],
    [(ShearY, 0.5, 8), (TranslateY, 0.7, 9)],
    [(AutoContrast, 0.5, 0), (Equalize, 0.9, 0)],
    [(ShearY, 0.2, 7), (Posterize, 0.3, 7)],
    [(Colour, 0.4, 3), (Brightness, 0.6, 7)],
    [(Sharpness, 0.3, 9), (Brightness, 0.7, 9)],
    [(Equalize, 0.6, 0), (Equalize, 0.5, 0)],
    [(Contrast, 0.6, 7), (Sharpness, 0.6, 5)],
    [(Colour, 0.7, 7), (TranslateX, 0.5, 8)],
    [(Equalize, 0.3, 0), (AutoContrast, 0.4, 0)],
    [(TranslateY, 0.4, 3), (Sharpness, 0.2, 6)],
    [(Brightness, 0.9, 6), (Colour, 0.2, 8)],
    [(Solarize, 0.5, 2), (Invert, 0.0, 0)],
    [(Equalize, 0.2, 0), (AutoContrast, 0.6, 0)],
    [(Equalize, 0.2, 0), (Equalize, 0.6, 0)],
    [(Colour, 0.9, 9), (Equalize, 0.6, 0)],
    [(AutoContrast, 0.8, 0), (Solarize, 0.2, 8)],
    [(Brightness, 0.1, 3), (Colour, 0.7, 0)],
    [(Solarize, 0.4, 5), (AutoContrast, 0.9, 0)],
    [(TranslateY, 0.9, 9), (TranslateY, 0.7, 9)],
    [(AutoContrast, 0.9, 0), (Solarize, 0.8, 3)],
    [(Equalize, 0.8, 0), (Invert, 0.1, 0)],
    [(TranslateY, 0.7, 9), (AutoContrast, 0.9, 0)],
];

pub(super) const IMAGENET: [[Step; 2]; 25] = [
    [(Posterize, 0.4, 8), (Rotate, 0.6, 9)],
    [(Solarize, 0.6, 5), (AutoContrast, 0.6, 0)],
    [(Equalize, 0.8, 0), (Equalize, 0.6, 0)],
    [(Posterize, 0.6, 7), (Posterize, 0.6, 6)],
    [(Equalize, 0.4, 0), (Solarize, 0.2, 4)],
    [(Equalize, 0.4, 0), (Rotate, 0.8, 8)],
    [(Solarize, 0.6, 3), (Equalize, 0.6, 0)],
    [(Posterize, 0.8, 5), (Equalize, 1.0, 0)],
    [(Rotate, 0.2, 3), (Solarize, 0.6, 8)],
    [(Equalize, 0.6, 0), (Posterize, 0.4, 6)],
    [(Rotate, 0.8, 8), (Colour, 0.4, 0)],
    [(Rotate, 0.4, 9), (Equalize, 0.6, 0)],
    [(Equalize, 0.0, 0), (Equalize, 0.8, 0)],
    [(Invert, 0.6, 0), (Equalize, 1.0, 0)],
    [(Colour, 0.6, 4), (Contrast, 1.0, 8)],
    [(Rotate, 0.8, 8), (Colour, 1.0, 2)],
    [(Colour, 0.8, 8), (Solarize, 0.8, 7)],
    [(Sharpness, 0.4, 7), (Invert, 0.6, 0)],
    [(ShearX, 0.6, 5), (Equalize, 1.0, 0)],
    [(Colour, 0.4, 0), (Equalize, 0.6, 0)],
    [(Equalize, 0.4, 0), (Solarize, 0.2, 4)],
    [(Solarize, 0.6, 5), (AutoContrast, 0.6, 0)],
    [(Invert, 0.6, 0), (Equalize, 1.0, 0)],
    [(Colour, 0.6, 4), (Contrast, 1.0, 8)],
    [(Equalize, 0.8, 0), (Equalize, 0.6, 0)],
];

/// TrivialAugment chooses among these and doing nothing.
const TRIVIAL: [Kind; 13] = [
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Brightness,
    Colour,
    Contrast,
    Sharpness,
    Posterize,
    Solarize,
    AutoContrast,
    Equalize,
];

/// What each operation does at full strength.
pub(super) struct Ranges {
    slope: f32,
    pixels: [f32; 2],
    degrees: f32,
    factor: f32,
    lost_bits: f32,
}

impl Ranges {
    const TRIVIAL: Self =
        Self { slope: 0.99, pixels: [32.0; 2], degrees: 135.0, factor: 0.99, lost_bits: 6.0 };

    pub fn auto_augment(size: Size) -> Self {
        let pixels = [size.width, size.height].map(|side| side as f32 * 150.0 / 331.0);
        Self { slope: 0.3, pixels, degrees: 30.0, factor: 0.9, lost_bits: 4.0 }
    }

    /// `kind` at a `strength` from −1 to 1. Operations with no direction ignore the sign.
    pub fn operation(&self, kind: Kind, strength: f32) -> Operation {
        let factor = 1.0 + self.factor * strength;
        match kind {
            ShearX => Operation::ShearX(self.slope * strength),
            ShearY => Operation::ShearY(self.slope * strength),
            TranslateX => Operation::TranslateX((self.pixels[0] * strength) as isize),
            TranslateY => Operation::TranslateY((self.pixels[1] * strength) as isize),
            Rotate => Operation::Rotate(self.degrees * strength),
            Brightness => Operation::Brightness(factor),
            Colour => Operation::Colour(factor),
            Contrast => Operation::Contrast(factor),
            Sharpness => Operation::Sharpness(factor),
            Posterize => Operation::Posterize(8 - (self.lost_bits * strength.abs()).round() as u8),
            Solarize => Operation::Solarize(255.0 * (1.0 - strength.abs())),
            AutoContrast => Operation::AutoContrast,
            Equalize => Operation::Equalize,
            Invert => Operation::Invert,
        }
    }
}

impl Policy {
    /// The operations for one image of `size`, in order.
    pub(super) fn draw(self, size: Size, random: &mut Random) -> [Option<Operation>; 2] {
        let signed =
            |strength: f32, random: &mut Random| if random.chance(0.5) { -strength } else { strength };
        let pairs = match self {
            Self::Cifar10 => &CIFAR10,
            Self::ImageNet => &IMAGENET,
            Self::Trivial => {
                let strength = signed(random.up_to(30) as f32 / 30.0, random);
                let kind = TRIVIAL.get(random.up_to(TRIVIAL.len()));
                return [kind.map(|&kind| Ranges::TRIVIAL.operation(kind, strength)), None];
            }
        };
        pairs[random.up_to(pairs.len() - 1)].map(|(kind, probability, strength)| {
            let strength = signed(f32::from(strength) / 9.0, random);
            random.chance(probability).then(|| Ranges::auto_augment(size).operation(kind, strength))
        })
    }
}
