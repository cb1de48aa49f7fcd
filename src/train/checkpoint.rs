//! A fit, stopped between two batches. `docs/runs.md` describes the file.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Flow, Position, Recorder, StepRecord};
use crate::nn::Weights;
use crate::{Error, RandomState, Result, Tensor};

/// The newest version of the format, which is the one that is written.
const VERSION: u64 = 1;

const MODEL: &str = "model";
const OPTIMIZER: &str = "optimizer";
const GRADIENTS: &str = "gradients";
const SEEN: &str = "seen";
const STEPS: &str = "steps";

/// All that a fit needs to go on as if it had never stopped. It shares its tensors with the learner, so
/// taking one copies no weights.
///
/// [`SaveCheckpoints`](super::SaveCheckpoints) takes them, and [`Learner::resume`](super::Learner::resume)
/// goes on from one.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    pub(super) model: Weights,
    pub(super) optimizer: Weights,
    /// The sum so far, if the next step is some batches away.
    pub(super) gradients: Weights,
    /// The outputs of this epoch's training batches, if they are scored.
    pub(super) seen: Weights,
    pub(super) progress: Progress,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Progress {
    /// What must be the same when the fit goes on.
    pub settings: Value,
    pub position: Position,
    pub flow: Flow,
    /// The time spent on the unfinished epoch.
    pub seconds: f64,
    pub recorder: Recorder,
    #[serde(with = "StoredRandomState")]
    pub random: RandomState,
    pub callbacks: Vec<Memory>,
    pub notes: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "RandomState")]
struct StoredRandomState {
    seed: u64,
    draws: u64,
}

#[derive(Serialize)]
struct Metadata {
    checkpoint: u64,
    #[serde(flatten)]
    progress: Progress,
}

/// What a callback [remembers](super::Callback::memory).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Memory {
    values: Value,
    /// The tensors, by any names.
    #[serde(skip)]
    pub tensors: Weights,
}

impl Memory {
    /// Some `values` that JSON can hold, and some tensors.
    ///
    /// # Panics
    /// If JSON cannot hold the values, as with a map whose keys are lists.
    #[track_caller]
    pub fn new(values: impl Serialize, tensors: Weights) -> Self {
        Self { values: to_value(values), tensors }
    }

    /// The values, as the type that they were given in.
    pub fn values<Values: DeserializeOwned>(&self) -> Result<Values> {
        from_value(&self.values)
    }
}

impl Checkpoint {
    /// Writes a safetensors file. After a crash, `path` holds the whole of the old file or the whole of the new.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut progress = self.progress.clone();
        let parts = [
            (MODEL, &self.model),
            (OPTIMIZER, &self.optimizer),
            (GRADIENTS, &self.gradients),
            (SEEN, &self.seen),
        ];
        let mut tensors: Weights =
            parts.into_iter().flat_map(|(name, part)| part.clone().with_prefix(name)).collect();
        for (number, memory) in progress.callbacks.iter().enumerate() {
            tensors.extend(memory.tensors.clone().with_prefix(&callback_prefix(number)));
        }
        // As JSON, the steps of a long run would outgrow the header.
        let steps = std::mem::take(&mut progress.recorder.steps);
        let numbers = steps.iter().flat_map(|step| [step.loss, step.smoothed_loss, step.rate]);
        let bytes: Vec<u8> = numbers.flat_map(f64::to_le_bytes).collect();
        tensors.insert(STEPS.into(), Tensor::from_bytes(&bytes, &[bytes.len()]));
        Ok(tensors.save_with(path, &Metadata { checkpoint: VERSION, progress })?)
    }

    /// Reads what [`save`](Self::save) wrote, in this release or an earlier one.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (tensors, metadata): (Weights, Value) = Weights::load_with(path)?;
        let foreign = || Error::file(path, "it is not a checkpoint; give one that a fit saved");
        let version = metadata["checkpoint"].as_u64().ok_or_else(foreign)?;
        if version > VERSION {
            let message = format!(
                "its format is version {version}, and this release reads version {VERSION}; upgrade Tapetum"
            );
            return Err(Error::file(path, message));
        }
        let mut progress = Progress::deserialize(metadata).map_err(|_| foreign())?;
        for (number, memory) in progress.callbacks.iter_mut().enumerate() {
            memory.tensors = tensors.under(&callback_prefix(number));
        }
        let bytes = tensors.get(STEPS).ok_or_else(foreign)?.to_vec()?;
        let bytes: Vec<u8> = bytes.into_iter().map(|byte| byte as u8).collect();
        let numbers: Vec<f64> = bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect();
        let step = |&[loss, smoothed_loss, rate]: &[f64; 3]| StepRecord { loss, smoothed_loss, rate };
        progress.recorder.steps = numbers.as_chunks().0.iter().map(step).collect();
        let [model, optimizer, gradients, seen] =
            [MODEL, OPTIMIZER, GRADIENTS, SEEN].map(|name| tensors.under(name));
        Ok(Self { model, optimizer, gradients, seen, progress })
    }

    /// The model's weights, for [`Module::load_weights`](crate::nn::Module::load_weights).
    pub fn weights(&self) -> &Weights {
        &self.model
    }

    /// The history up to here.
    pub fn recorder(&self) -> &Recorder {
        &self.progress.recorder
    }

    /// The batch that the fit goes on with.
    pub fn position(&self) -> Position {
        self.progress.position
    }

    /// Adds notes of your own: the place for what was decided once, before the fit, such as a rate that was
    /// searched for or a number of epochs that was fitted to a time budget.
    ///
    /// # Panics
    /// If JSON cannot hold them.
    #[track_caller]
    pub fn with_notes(mut self, notes: impl Serialize) -> Self {
        self.progress.notes = to_value(notes);
        self
    }

    /// What [`with_notes`](Self::with_notes) was given.
    pub fn notes<Notes: DeserializeOwned>(&self) -> Result<Notes> {
        from_value(&self.progress.notes)
    }
}

fn callback_prefix(number: usize) -> String {
    format!("callbacks.{number}")
}

#[track_caller]
fn to_value(values: impl Serialize) -> Value {
    serde_json::to_value(values).expect("what a checkpoint holds is JSON")
}

fn from_value<Values: DeserializeOwned>(value: &Value) -> Result<Values> {
    Values::deserialize(value).map_err(|cause| {
        Error::Setting(format!("the checkpoint was written by other code ({cause}); start the fit again"))
    })
}
