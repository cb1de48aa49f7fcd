//! A fair chance for classes with few images.
//!
//! Drawing the classes evenly is not enough. A network learns a handful of images by heart, and then gives
//! nearly every new one to a large class. So a few images are set aside, and after training each small
//! class's logit gets the offset under which it is the answer for its fair share of them.

use crate::data::{ImageLoader, Loader};
use crate::metrics::Predictions;
use crate::nn::{Mode, Module};
use crate::{Learner, Result, Tensor};

/// A class is small if the largest has this many times its images.
const RATIO: usize = 10;

/// The most images set aside from each small class, and from the large ones together.
const FROM_SMALL: usize = 32;
const FROM_LARGE: usize = 128;

/// Logits are divided by this for the fit, so that all of the few images count, and not only the closest calls.
const SOFTENING: f64 = 2.0;

const ROUNDS: usize = 50;

/// The images that the offsets are fitted on.
pub(super) struct SmallClasses {
    is_small: Vec<bool>,
    pub images: Loader,
}

impl SmallClasses {
    /// If `train` is drawn evenly and has small classes, takes up to a quarter of each class out of it.
    pub fn set_aside(train: &mut Loader) -> Option<Self> {
        let counts = train.class_counts();
        let largest = *counts.iter().max()?;
        let is_small = Vec::from_iter(counts.iter().map(|&count| RATIO * count <= largest));
        let can_spare = |(&count, &is_small): (&usize, &bool)| is_small && count > 1;
        if !train.is_balanced() || train.is_multi_label() || !counts.iter().zip(&is_small).any(can_spare) {
            return None;
        }
        let from_large = FROM_LARGE.div_ceil(is_small.iter().filter(|&&is_small| !is_small).count());
        let quota = |count: usize| {
            count.div_ceil(4).min(if RATIO * count <= largest { FROM_SMALL } else { from_large })
        };
        // It fails only if each class is one group, of which nothing can be spared.
        let (rest, images) = train.hold_out_of_each_class(quota).ok()?;
        *train = rest;
        Some(Self { is_small, images })
    }

    /// Gives the learner's model its offsets.
    pub fn correct(&self, learner: &mut Learner<Box<dyn Module>>) -> Result<()> {
        let images = ImageLoader::new(&self.images, learner.data.image_source()?.1.clone());
        let offsets = fit_offsets(&learner.validate_on(&images)?.predictions, &self.is_small);
        learner.model = Box::new(Offset { model: learner.model.clone(), offsets });
        Ok(())
    }
}

#[derive(Clone, Module)]
struct Offset {
    #[module(flatten)]
    model: Box<dyn Module>,
    #[module(skip)]
    offsets: Vec<f32>,
}

impl Module for Offset {
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        self.model.forward(input, mode) + Tensor::new(&self.offsets, &[self.offsets.len()])
    }
}

/// Lowers the cross-entropy in which each class counts the same, by iterative scaling. Only small classes
/// with an image here get an offset.
fn fit_offsets(predictions: &Predictions, is_small: &[bool]) -> Vec<f32> {
    let counts = predictions.class_counts();
    let soften = |&probability: &f32| f64::from(probability.max(f32::MIN_POSITIVE)).powf(1.0 / SOFTENING);
    let item = |item| {
        let weight = 1.0 / counts[predictions.actual(item)[0]].actual as f64;
        (weight, Vec::from_iter(predictions.probabilities(item).iter().map(soften)))
    };
    let items = Vec::from_iter((0..predictions.items()).map(item));
    let mut factors = vec![1.0; counts.len()];
    // With no large class to be measured against, the small ones have nothing to catch up with.
    let has_large = counts.iter().zip(is_small).any(|(count, &is_small)| count.actual > 0 && !is_small);
    for _ in (0..ROUNDS).filter(|_| has_large) {
        let mut shares = vec![0.0; counts.len()];
        for (weight, odds) in &items {
            let scaled = || odds.iter().zip(&factors).map(|(odds, factor)| odds * factor);
            let total: f64 = scaled().sum();
            shares.iter_mut().zip(scaled()).for_each(|(share, odds)| *share += weight * odds / total);
        }
        for class in (0..counts.len()).filter(|&class| is_small[class] && counts[class].actual > 0) {
            factors[class] /= shares[class];
        }
    }
    factors.iter().map(|factor| (SOFTENING * factor.ln()) as f32).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Targets;

    #[test]
    fn the_offset_puts_the_boundary_between_the_classes_whatever_their_sizes() {
        let leads_of_the_small_class = [-12.0_f32, -12.0, -12.0, -12.0, -12.0, -4.0];
        let probabilities = leads_of_the_small_class.iter().flat_map(|lead| {
            let odds = lead.exp();
            [1.0 / (1.0 + odds), odds / (1.0 + odds)]
        });
        let predictions =
            Predictions::new(probabilities.collect(), Targets::Single(vec![0, 0, 0, 0, 0, 1]), 2);
        let offsets = fit_offsets(&predictions.unwrap(), &[false, true]);
        assert!(offsets[0] == 0.0 && (offsets[1] - 8.0).abs() < 1e-3, "{offsets:?}");
    }
}
