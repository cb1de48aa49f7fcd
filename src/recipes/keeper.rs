//! What an unfinished run keeps in its folder.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::resume::Notes;
use super::run_folder::{
    CHECKPOINT, CHECKPOINT_SPLIT, DRAFTS, FIRST_MODEL_FILES, MODEL_FILES, SUMMARY, publish,
    remove_checkpoint, save_model,
};
use super::{RunFolder, split_table};
use crate::data::DataLoaders;
use crate::train::SaveCheckpoints;
use crate::{Classifier, Error, Result, Team};

/// Writes a run's checkpoints, each with its notes. Clones share one state.
#[derive(Clone)]
pub(super) struct Keeper(Rc<State>);

struct State {
    folder: PathBuf,
    data: DataLoaders,
    separator: char,
    notes: Notes,
    began: Instant,
    interval: Duration,
    last_write: Cell<Option<Instant>>,
    /// Whether the checkpoints that the folder had at the start are another run's.
    is_new: bool,
    #[cfg(feature = "signals")]
    signals: Option<crate::train::Signals>,
}

impl Keeper {
    pub fn new(
        run: &RunFolder,
        data: &DataLoaders,
        separator: char,
        notes: Notes,
        began: Instant,
        is_new: bool,
    ) -> Self {
        Self(Rc::new(State {
            folder: run.path().into(),
            data: data.clone(),
            separator,
            notes,
            began,
            interval: run.checkpoint_interval,
            last_write: Cell::new(None),
            is_new,
            #[cfg(feature = "signals")]
            signals: run.stops_on_signals.then(crate::train::Signals::catch),
        }))
    }

    /// The wall time so far, over all processes.
    pub fn seconds(&self) -> f64 {
        self.0.notes.seconds + self.0.began.elapsed().as_secs_f64()
    }

    pub fn is_due(&self) -> bool {
        self.is_asked_to_stop()
            || self.0.last_write.get().unwrap_or(self.0.began).elapsed() >= self.0.interval
    }

    /// Call it once a checkpoint is written.
    pub fn stop_if_asked(&self) -> Result<()> {
        if self.is_asked_to_stop() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Replaces the checkpoint file called `name` by what `write` drafts.
    pub fn keep(&self, name: &str, write: impl FnOnce(&Path, Notes) -> Result<()>) -> Result<()> {
        let State { folder, notes, last_write, is_new, .. } = &*self.0;
        let draft = self.draft(name);
        if !Team::current().leads() {
            last_write.set(Some(Instant::now()));
            return Ok(());
        }
        write(&draft, Notes { seconds: self.seconds(), ..notes.clone() })?;
        let is_first = last_write.replace(Some(Instant::now())).is_none();
        if is_first && *is_new {
            remove_checkpoint(folder)?;
        }
        publish(&draft, folder)?;
        if is_first { self.list_images() } else { Ok(()) }
    }

    /// The callback that keeps a fit's checkpoint.
    pub fn saver(&self) -> SaveCheckpoints {
        let (writer, watcher) = (self.clone(), self.clone());
        SaveCheckpoints::with(move |checkpoint| {
            writer.keep(CHECKPOINT, |path, notes| checkpoint.with_notes(notes).save(path))
        })
        .stop_when(move || watcher.is_asked_to_stop())
        .interval(self.0.interval)
    }

    /// Puts a model where the finished run's will be or, while an earlier run's is there, beside it. Gives its path.
    pub fn publish_first_model(&self, classifier: &Classifier) -> Result<PathBuf> {
        let folder = &self.0.folder;
        let names = if folder.join(SUMMARY).exists() { FIRST_MODEL_FILES } else { MODEL_FILES };
        if Team::current().leads() {
            save_model(&folder.join(DRAFTS), names, classifier, &self.0.data)?;
            // The model comes last, so that it is never there without its list.
            names.iter().rev().try_for_each(|name| publish(&self.draft(name), folder))?;
        }
        Ok(folder.join(names[0]))
    }

    fn list_images(&self) -> Result<()> {
        split_table::save(&self.draft(CHECKPOINT_SPLIT), &self.0.data, self.0.separator)?;
        publish(&self.draft(CHECKPOINT_SPLIT), &self.0.folder)
    }

    fn draft(&self, name: &str) -> PathBuf {
        self.0.folder.join(DRAFTS).join(name)
    }

    fn is_asked_to_stop(&self) -> bool {
        #[cfg(feature = "signals")]
        return Team::current().leads()
            && self.0.signals.as_ref().is_some_and(|signals| signals.were_caught());
        #[cfg(not(feature = "signals"))]
        false
    }
}
