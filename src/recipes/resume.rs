//! What a run leaves for a later process, and the checks that one makes before it goes on.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::features::Features;
use super::plan::Plan;
use super::run_folder::{CHECKPOINT, CHECKPOINT_FEATURES, CHECKPOINT_SPLIT, SPLIT, SUMMARY};
use super::{Recipe, RunFolder, TrainingSummary, split_table};
use crate::data::{DataLoaders, Loader, Table};
use crate::train::{Checkpoint, differences};
use crate::{Classifier, Device, Error, Precision, Result, Team};

/// All that decides a run besides its recipe.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Inputs {
    settings: Value,
    /// A digest of each set.
    images: [Option<String>; 3],
}

impl Inputs {
    pub fn of(data: &DataLoaders) -> Self {
        let precision = if Device::current().precision() == Precision::F32 { "f32" } else { "auto" };
        let mut settings = json!(data.preprocess());
        settings["precision"] = precision.into();
        settings["classes"] = json!(data.classes());
        settings["balanced"] = data.train.is_balanced().into();
        let sets = [Some(&data.train), data.valid.as_ref(), data.test.as_ref()];
        Self { settings, images: sets.map(|set| set.map(Loader::digest)) }
    }
}

/// A run's notes in its checkpoints.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Notes {
    pub recipe: Value,
    pub inputs: Inputs,
    pub plan: Plan,
    /// The wall time up to the checkpoint, over all processes.
    pub seconds: f64,
}

/// The work that a run need not do again.
#[derive(Default)]
pub(super) struct Progress {
    pub features: Features,
    pub checkpoint: Option<Checkpoint>,
}

/// What a folder holds of the run that is to be resumed.
pub(super) enum Earlier {
    Nothing,
    Unfinished(Box<(Notes, Progress)>),
    Finished(Box<TrainingSummary>),
}

impl Earlier {
    /// Refuses a run of another recipe. That takes no look at the data, and so no time.
    pub fn find(run: &RunFolder, recipe: &Recipe) -> Result<Self> {
        let checkpoint = run.to_resume(CHECKPOINT).map(Checkpoint::load).transpose()?;
        let features = run.to_resume(CHECKPOINT_FEATURES).map(|path| Features::load(&path)).transpose()?;
        let (features, first_notes) = features.unzip();
        let notes = checkpoint.as_ref().map(Checkpoint::notes::<Notes>).transpose()?.or(first_notes);
        let (earlier, its_recipe) = if let Some(notes) = notes {
            let (its_recipe, features) = (notes.recipe.clone(), features.unwrap_or_default());
            (Self::Unfinished(Box::new((notes, Progress { features, checkpoint }))), its_recipe)
        } else if let Some(path) = run.to_resume(SUMMARY) {
            let summary = TrainingSummary { model: run.model_path(), ..read_summary(&path)? };
            Classifier::load(&summary.model)?;
            let its_recipe = json!(summary.recipe);
            (Self::Finished(summary.into()), its_recipe)
        } else {
            return Ok(Self::Nothing);
        };
        differences(&its_recipe, &json!(recipe))
            .map_or(Ok(earlier), |changes| refuse(run, "settings", &changes))
    }

    /// How far it had come, for processes to compare.
    pub fn stage(&self) -> String {
        match self {
            Self::Nothing => "none".into(),
            Self::Unfinished(unfinished) => format!("stopped after {} s", unfinished.0.seconds),
            Self::Finished(_) => "finished".into(),
        }
    }

    /// Refuses a run on other data.
    pub fn check_inputs(&self, run: &RunFolder, data: &DataLoaders, label_separator: char) -> Result<()> {
        let (before, list) = match self {
            Self::Nothing => return Ok(()),
            Self::Unfinished(unfinished) => (&unfinished.0.inputs, CHECKPOINT_SPLIT),
            Self::Finished(summary) => (&summary.inputs, SPLIT),
        };
        let now = Inputs::of(data);
        if before.images != now.images {
            // The digests decide. The lists only find an image to name.
            let example = || {
                Team::current().leads().then_some(())?;
                split_table::save(&run.draft(SPLIT), data, label_separator).ok()?;
                let [before, now] = [run.path().join(list), run.draft(SPLIT)].map(Table::read);
                split_table::first_difference(&before.ok()?, &now.ok()?)
            };
            return refuse(
                run,
                "data",
                &example().unwrap_or("its images, their labels or their order".into()),
            );
        }
        differences(&before.settings, &now.settings)
            .map_or(Ok(()), |changes| refuse(run, "settings", &changes))
    }
}

fn read_summary(path: &Path) -> Result<TrainingSummary> {
    serde_json::from_slice(&fs::read(path).map_err(Error::io(path))?).map_err(|cause| {
        Error::file(
            path,
            format!("it is not as its run wrote it ({cause}); restore it, or start over (--overwrite)"),
        )
    })
}

fn refuse<T>(run: &RunFolder, what: &str, changes: &str) -> Result<T> {
    let message = format!(
        "this run had other {what} ({changes}); resume it as it was started, or start over (--overwrite)"
    );
    Err(Error::file(run.path(), message))
}
