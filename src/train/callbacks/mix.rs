//! Training on blends of two images. The labels become shares of the classes, which the built-in losses take.

use std::f32::consts::TAU;

use crate::data::{Random, TensorBatch};
use crate::error::require;
use crate::train::{Callback, Training};
use crate::{RandomState, Result, Tensor};

/// Blends each training image, and its label, with another of its batch (Zhang et al., 2017).
#[derive(Clone, Copy, Debug)]
pub struct MixUp {
    /// An image's own share is the larger side of a draw from Beta(α, α). By default 0.4.
    pub alpha: f32,
}

impl Default for MixUp {
    fn default() -> Self {
        Self { alpha: 0.4 }
    }
}

impl Callback for MixUp {
    fn before_batch(&mut self, training: &mut Training, batch: &mut TensorBatch) -> Result<()> {
        let mut random = batch_random(training, Self::KEY, self.alpha)?;
        let draws = (0..batch.items()).map(|_| symmetric_beta(self.alpha, &mut random));
        let shares: Vec<f32> = draws.map(|share| share.max(1.0 - share)).collect();
        let for_each_item_of =
            |rank: usize| Tensor::new(&shares, &[vec![shares.len()], vec![1; rank - 1]].concat());
        mix(training, batch, &for_each_item_of(batch.images.rank()), &for_each_item_of(2), &mut random);
        Ok(())
    }
}

/// Pastes a box from another image of the batch into each training image, and shares the label by area
/// (Yun et al., 2019). One box serves the whole batch.
#[derive(Clone, Copy, Debug)]
pub struct CutMix {
    /// Before it is clipped to the image, the box's share of the area is a draw from Beta(α, α). By default 1.
    pub alpha: f32,
}

impl Default for CutMix {
    fn default() -> Self {
        Self { alpha: 1.0 }
    }
}

impl Callback for CutMix {
    fn before_batch(&mut self, training: &mut Training, batch: &mut TensorBatch) -> Result<()> {
        require(batch.images.rank() == 4, || {
            format!("CutMix takes images, not {:?}; use MixUp", batch.images)
        })?;
        let mut random = batch_random(training, Self::KEY, self.alpha)?;
        let reach = symmetric_beta(self.alpha, &mut random).sqrt();
        // A mask, unlike a slice, leaves the step's plan the same wherever the box falls.
        let [rows, columns] = [2, 3].map(|axis| {
            let side = batch.images.size(axis);
            let (centre, half) = (random.up_to(side - 1), (side as f32 * reach).round() as usize / 2);
            let inside = centre.saturating_sub(half)..centre + half;
            Vec::from_iter((0..side).map(|place| f32::from(inside.contains(&place))))
        });
        let share_of = |marks: &[f32]| marks.iter().sum::<f32>() / marks.len() as f32;
        let own_pixels = 1.0 - Tensor::new(&rows, &[rows.len(), 1]) * Tensor::new(&columns, &[columns.len()]);
        mix(
            training,
            batch,
            &own_pixels,
            &Tensor::from(1.0 - share_of(&rows) * share_of(&columns)),
            &mut random,
        );
        Ok(())
    }
}

// Keys that no item of a loader has, so that these streams differ from the augmentation's.
impl MixUp {
    const KEY: u64 = 1 << 62;
}

impl CutMix {
    const KEY: u64 = 1 << 63;
}

/// A stream that depends on the seed and the batch's place alone, so that a resumed fit draws the same.
fn batch_random(training: &Training, key: u64, alpha: f32) -> Result<Random> {
    require(alpha > 0.0 && alpha.is_finite(), || {
        format!("images cannot be mixed with α = {alpha}; give a number above 0")
    })?;
    let (epoch, batch) = (training.recorder.epochs.len(), training.position.batch);
    Ok(Random::new(RandomState::current().seed, epoch as u64, key | batch as u64))
}

fn mix(
    training: &Training,
    batch: &mut TensorBatch,
    own_pixels: &Tensor,
    own_label: &Tensor,
    random: &mut Random,
) {
    let mut partners = Vec::from_iter(0..batch.items());
    random.shuffle(&mut partners);
    let partners = Tensor::from_integers(&partners, &[partners.len()]);
    let blend = |own: &Tensor, share: &Tensor| own * share + own.index_select(0, &partners) * (1.0 - share);
    if batch.labels.rank() == 1 {
        batch.labels = batch.labels.one_hot(training.data.label_kind().classes).float();
    }
    (batch.images, batch.labels) = (blend(&batch.images, own_pixels), blend(&batch.labels, own_label));
}

/// A draw from Beta(α, α): the polar method gives Student's t with 2α degrees of freedom, which maps onto it.
fn symmetric_beta(alpha: f32, random: &mut Random) -> f32 {
    let radius = ((1.0 - random.uniform(0.0, 1.0)).powf(-1.0 / alpha) - 1.0).sqrt();
    0.5 + 0.5 * (radius * random.uniform(0.0, TAU).cos()).atan().sin()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_have_the_moments_of_the_beta_distribution() {
        for alpha in [0.05, 0.4, 1.0, 8.0] {
            let mut random = Random::new(0, 0, 0);
            let draws: Vec<f32> = (0..50_000).map(|_| symmetric_beta(alpha, &mut random)).collect();
            let moment = |power| draws.iter().map(|draw| (draw - 0.5).powi(power)).sum::<f32>() / 50_000.0;
            let variance = 1.0 / (8.0 * alpha + 4.0);
            assert!(draws.iter().all(|draw| (0.0..=1.0).contains(draw)));
            assert!(moment(1).abs() < 0.01 && (moment(2) / variance - 1.0).abs() < 0.03, "α = {alpha}");
        }
    }
}
