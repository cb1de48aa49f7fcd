//! The first pass: each image through a frozen backbone, once.

use std::path::Path;

use super::keeper::Keeper;
use super::resume::Notes;
use super::run_folder::CHECKPOINT_FEATURES;
use crate::data::{Batches, ImageLoader, Loader, TensorBatch};
use crate::models::Pretrained;
use crate::nn::{Mode, Module, Weights};
use crate::{Error, Result, Team, Tensor, no_grad};

const TENSOR: &str = "features";

/// One row for each image that has been embedded so far, in listed order.
#[derive(Default)]
pub(super) struct Features(Vec<f32>);

impl Features {
    pub fn load(path: &Path) -> Result<(Self, Notes)> {
        let (tensors, notes): (Weights, _) = Weights::load_with(path)?;
        let foreign = || Error::file(path, "it is not as its run wrote it; start over (--overwrite)");
        Ok((Self(tensors.get(TENSOR).ok_or_else(foreign)?.to_vec()?), notes))
    }

    pub fn rows(&self, pretrained: &Pretrained) -> usize {
        self.0.len() / pretrained.features()
    }

    /// Embeds the `images` that are still missing, keeps checkpoints on the way, and gives `[images, features]`.
    pub fn complete(
        mut self,
        pretrained: &Pretrained,
        images: &Loader,
        keeper: &Keeper,
        mut on_progress: impl FnMut(usize),
    ) -> Result<Tensor> {
        let (embedder, width) = (pretrained.embedder(), pretrained.features());
        let batches = ImageLoader::new(&images.plain(), pretrained.into());
        let (team, first) = (Team::current(), self.rows(pretrained).div_ceil(batches.batch_size()));
        for batch in batches.shares_from(0, first, team.share()) {
            let (TensorBatch { images: pixels, .. }, items) = batch?;
            let features = no_grad(|| embedder.forward(&pixels, Mode::Eval));
            drop(pixels);
            self.0.extend(team.gather(features, items)?.to_vec()?);
            let done = self.rows(pretrained);
            on_progress(done);
            if done == images.len() || keeper.is_due() {
                let tensors = Weights::from_iter([(TENSOR.into(), Tensor::new(&self.0, &[done, width]))]);
                keeper.keep(CHECKPOINT_FEATURES, |path, notes| Ok(tensors.save_with(path, &notes)?))?;
                keeper.stop_if_asked()?;
            }
        }
        if !self.0.iter().all(|value| value.is_finite()) {
            return Err(Error::NotFinite("outputs"));
        }
        Ok(Tensor::new(&self.0, &[images.len(), width]))
    }
}
