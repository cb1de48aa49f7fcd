//! A fit, stopped between two steps.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Learner, Phase, Position, Recorder, Training};
use crate::error::require;
use crate::nn::{Module, Weights};
use crate::{RandomState, Result};

const MODEL: &str = "model";
const OPTIMIZER: &str = "optimizer";

/// The weights, the optimizer's moments, the place in the fit, its history and the random state.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    tensors: Weights,
    progress: Progress,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Progress {
    position: Position,
    recorder: Recorder,
    seed: u64,
    draws: u64,
}

impl Checkpoint {
    /// The fit as a callback finds it after a batch or an epoch. No tensor is copied.
    pub fn of(training: &Training) -> Self {
        let mut tensors = training.model.weights().with_prefix(MODEL);
        tensors.extend(training.optimizer.state().tensors().with_prefix(OPTIMIZER));
        let RandomState { seed, draws } = RandomState::current();
        Self {
            tensors,
            progress: Progress {
                position: training.position,
                recorder: training.recorder.clone(),
                seed,
                draws,
            },
        }
    }

    /// Writes a safetensors file. After a crash, `path` holds the whole of the old file or the whole of the new.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(self.tensors.save_with(path, &self.progress)?)
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (tensors, progress) = Weights::load_with(path)?;
        Ok(Self { tensors, progress })
    }

    /// The model's weights, for [`Module::load_weights`].
    pub fn weights(&self) -> Weights {
        self.tensors.under(MODEL)
    }

    /// The history up to here.
    pub fn recorder(&self) -> &Recorder {
        &self.progress.recorder
    }
}

impl<Model: Module> Learner<Model> {
    /// Finishes the fit through `phases` that `checkpoint` was taken in. With the same data and settings, it
    /// ends bit for bit as the unbroken fit does.
    ///
    /// # Errors
    /// If a callback [has a memory](super::Callback::has_memory) or gradients were being accumulated, since
    /// the checkpoint holds neither.
    pub fn resume(&mut self, phases: &[Phase], checkpoint: Checkpoint) -> Result<()> {
        let Progress { position, seed, draws, .. } = checkpoint.progress;
        for callback in &self.callbacks {
            require(!callback.has_memory(), || {
                format!("a checkpoint does not hold what {} remembers; resume without it", callback.name())
            })?;
        }
        let batches = self.data.train().batch_count();
        require(
            position.batch == batches || position.batch.is_multiple_of(self.accumulation.batches),
            || "the checkpoint lacks the gradients that were being accumulated; take one after a step".into(),
        )?;
        require(position.batch <= batches, || {
            format!(
                "the checkpoint is at batch {} of an epoch of {batches}; give the same data",
                position.batch
            )
        })?;
        self.model.load_weights(&checkpoint.weights())?;
        self.optimizer.state_mut().load_tensors(&checkpoint.tensors.under(OPTIMIZER))?;
        self.recorder = checkpoint.progress.recorder;
        RandomState { seed, draws }.restore();
        self.fit_from(phases, position)
    }
}
