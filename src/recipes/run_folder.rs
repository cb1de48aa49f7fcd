//! The folder that a run's results go to.
//!
//! Every file is first written to a hidden folder of drafts, and renamed into place when it is whole. The
//! results move together: renaming that folder is the moment that a run finishes, and if the process dies
//! while they are being moved out of it, the next claim moves the rest.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use same_file::Handle;

use super::{TrainingSummary, split_table};
use crate::data::{DataLoaders, Thumbnails};
use crate::train::{Recorder, SaveCheckpoints, TensorBoard};
use crate::{Classifier, Error, Result, Team};

const LOCK: &str = ".tapetum-lock";
pub(super) const DRAFTS: &str = ".tapetum-drafts";
const FINISHED: &str = ".tapetum-finished";

const LOG: &str = "log.csv";
const EVENTS: &str = "tensorboard";
pub(super) const SPLIT: &str = "split.csv";
const THUMBNAILS: &str = "thumbnails.bin";
pub(super) const SUMMARY: &str = "summary.json";

pub(super) const CHECKPOINT: &str = "checkpoint.safetensors";
/// The images of the unfinished run. `split.csv` may still be that of a run that it will replace.
pub(super) const CHECKPOINT_SPLIT: &str = "checkpoint-split.csv";
/// The first pass, as far as it has come.
pub(super) const CHECKPOINT_FEATURES: &str = "checkpoint-features.safetensors";

/// A model's file, its list of images and its thumbnails.
pub(super) const MODEL_FILES: [&str; 3] = [Classifier::FILE_NAME, SPLIT, THUMBNAILS];
/// Those of a first model, while the others belong to a run that this one will replace.
pub(super) const FIRST_MODEL_FILES: [&str; 3] =
    ["checkpoint-model.safetensors", CHECKPOINT_SPLIT, "checkpoint-thumbnails.bin"];

/// What to do about a run that is in the folder already.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Earlier {
    Refuse,
    Replace,
    Resume,
}

/// A folder that this process, and no other, may write a run to.
///
/// Claiming it before training finds out early that it is taken or cannot be written. Until the run has
/// finished, it adds nothing to the folder but checkpoints, a first model, and events if they are asked for.
#[derive(Debug)]
pub struct RunFolder {
    path: PathBuf,
    is_new: bool,
    earlier: Earlier,
    pub(super) checkpoint_interval: Duration,
    #[cfg(feature = "signals")]
    pub(super) stops_on_signals: bool,
    logs_events: bool,
    pub(super) command: Option<String>,
    /// In a team, only the leader has it, and only the leader writes.
    lock: Option<File>,
}

impl RunFolder {
    /// Claims a folder that is empty or does not exist yet.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        Self::claim(path.as_ref(), Earlier::Refuse)
    }

    /// The same, or one that holds an earlier run. A finished run replaces that run's files, and no others.
    pub fn overwrite(path: impl AsRef<Path>) -> Result<Self> {
        Self::claim(path.as_ref(), Earlier::Replace)
    }

    /// Claims a folder to go on with its run. With no checkpoint there, training starts over, and if the run
    /// has finished, training gives its summary.
    pub fn resume(path: impl AsRef<Path>) -> Result<Self> {
        Self::claim(path.as_ref(), Earlier::Resume)
    }

    /// Claims the first of `path`, `path-2`, `path-3` and so on that does not exist yet.
    pub fn numbered(path: &str) -> Result<Self> {
        Self::create(series(path).find(|path| !path.exists()).expect("the numbers do not run out"))
    }

    /// [Resumes](Self::resume) the last folder that [`numbered`](Self::numbered) gave.
    pub fn resume_numbered(path: &str) -> Result<Self> {
        Self::resume(series(path).take_while(|path| path.exists()).last().unwrap_or(path.into()))
    }

    /// Claims a folder for a report alone. It must be empty or not exist yet.
    pub fn for_report(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.is_dir() && !entries(path)?.is_empty() {
            return Err(Error::file(path, "the folder is not empty; give a new one for the report"));
        }
        Self::create(path)
    }

    /// The shell command that repeats the run, for its report to show.
    pub fn command(mut self, command: impl Into<String>) -> Self {
        self.command = Some(command.into());
        self
    }

    /// Whether training logs [`TensorBoard`] events to the folder `tensorboard` in this one, as it goes.
    pub fn tensorboard(mut self, logs_events: bool) -> Self {
        self.logs_events = logs_events;
        self
    }

    /// The most training that a crash can cost. By default [`SaveCheckpoints::INTERVAL`].
    pub fn checkpoint_interval(mut self, interval: Duration) -> Self {
        self.checkpoint_interval = interval;
        self
    }

    /// Has Ctrl-C and SIGTERM end training with a checkpoint and [`Error::Interrupted`].
    #[cfg(feature = "signals")]
    pub fn stop_on_signals(mut self) -> Self {
        self.stops_on_signals = true;
        self
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The model file of the finished run.
    pub fn model_path(&self) -> PathBuf {
        self.path.join(Classifier::FILE_NAME)
    }

    /// The folder whose files join the results when the run finishes.
    pub(super) fn drafts(&self) -> PathBuf {
        self.path.join(DRAFTS)
    }

    pub(super) fn draft(&self, name: &str) -> PathBuf {
        self.drafts().join(name)
    }

    /// The file of this name, if it is there and the run is to be resumed.
    pub(super) fn to_resume(&self, name: &str) -> Option<PathBuf> {
        Some(self.path.join(name)).filter(|path| self.earlier == Earlier::Resume && path.is_file())
    }

    /// The callback that logs events, if they are wanted.
    pub(super) fn event_log(&self) -> Option<TensorBoard> {
        self.logs_events.then(|| TensorBoard::new(self.path.join(EVENTS)))
    }

    /// Drafts `model.safetensors`, `split.csv`, `thumbnails.bin`, `log.csv` and `summary.json`.
    pub(super) fn draft_results(
        &self,
        classifier: &Classifier,
        data: &DataLoaders,
        recorder: &Recorder,
        summary: &TrainingSummary,
    ) -> Result<()> {
        save_model(&self.drafts(), MODEL_FILES, classifier, data)?;
        recorder.save_csv(self.draft(LOG))?;
        let json = serde_json::to_string_pretty(summary).expect("a summary is plain data") + "\n";
        fs::write(self.draft(SUMMARY), json).map_err(Error::io(&self.draft(SUMMARY)))
    }

    /// Moves all drafts into place, and removes the checkpoint.
    pub(super) fn finish(&self) -> Result<()> {
        let drafts = self.drafts();
        entries(&drafts)?.iter().try_for_each(|draft| flush(draft))?;
        fs::rename(&drafts, self.path.join(FINISHED)).map_err(Error::io(&drafts))?;
        self.put_in_order()
    }

    /// Moves finished results into place, and empties the drafts. It can be stopped anywhere and run again.
    fn put_in_order(&self) -> Result<()> {
        let [finished, drafts, summary] = [FINISHED, DRAFTS, SUMMARY].map(|name| self.path.join(name));
        if finished.join(SUMMARY).exists() {
            // An old summary never stands beside a new model, and the new one comes last.
            unless_absent(fs::remove_file(&summary)).map_err(Error::io(&summary))?;
            remove_checkpoint(&self.path)?;
        }
        if finished.exists() {
            let mut results = entries(&finished)?;
            results.sort_by_key(|result| result.ends_with(SUMMARY));
            results.iter().try_for_each(|result| publish(result, &self.path))?;
        }
        unless_absent(fs::remove_dir(&finished))
            .and_then(|()| unless_absent(fs::remove_dir_all(&drafts)))
            .and_then(|()| fs::create_dir(&drafts))
            .map_err(Error::io(&self.path))
    }

    fn claim(path: &Path, earlier: Earlier) -> Result<Self> {
        let team = Team::current();
        let mut run = Self {
            lock: None,
            path: path.into(),
            is_new: !path.exists(),
            earlier,
            logs_events: false,
            command: None,
            checkpoint_interval: SaveCheckpoints::INTERVAL,
            #[cfg(feature = "signals")]
            stops_on_signals: false,
        };
        if team.leads() {
            run.take()?;
        }
        // The others wait here until the folder is in order. By now they might find another number free.
        run.path = team.adopt(run.path.clone().into_os_string())?.into();
        Ok(run)
    }

    fn take(&mut self) -> Result<()> {
        // Before the lock, so that nothing is written into a folder of other things.
        check_is_for_runs(&self.path)?;
        self.lock = Some(lock(&self.path)?);
        self.put_in_order()?;
        let path = &self.path;
        let refusal = if is_unfinished(path) {
            "the folder holds an unfinished run; give another, go on with it (--resume), or start over (--overwrite)"
        } else if path.join(SUMMARY).exists() {
            "the folder holds a run; give another, or allow replacing it (--overwrite)"
        } else {
            return Ok(());
        };
        if self.earlier == Earlier::Refuse { Err(Error::file(path, refusal)) } else { Ok(()) }
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        if self.lock.is_none() {
            return;
        }
        // None of these is needed for a later run to work, and the last fails if there are results.
        let _ = fs::remove_dir_all(self.drafts());
        let _ = fs::remove_file(self.path.join(LOCK));
        if self.is_new {
            let _ = fs::remove_dir(&self.path);
        }
    }
}

/// Writes a model into `folder`, with what `evaluate` knows its training images by.
pub(super) fn save_model(
    folder: &Path,
    names: [&str; 3],
    classifier: &Classifier,
    data: &DataLoaders,
) -> Result<()> {
    let [model, split, thumbnails] = names.map(|name| folder.join(name));
    classifier.save(model)?;
    split_table::save(&split, data, classifier.description().label_separator)?;
    fs::write(&thumbnails, Thumbnails::of(&data.train).bytes()).map_err(Error::io(&thumbnails))
}

pub(super) fn remove_checkpoint(folder: &Path) -> Result<()> {
    let mut paths =
        FIRST_MODEL_FILES.iter().chain(&[CHECKPOINT, CHECKPOINT_FEATURES]).map(|name| folder.join(name));
    paths.try_for_each(|path| unless_absent(fs::remove_file(&path)).map_err(Error::io(&path)))
}

fn is_unfinished(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).exists();
    has(CHECKPOINT) || has(CHECKPOINT_FEATURES) || has(Classifier::FILE_NAME) && has(SPLIT) && !has(SUMMARY)
}

fn check_is_for_runs(path: &Path) -> Result<()> {
    if path.is_file() {
        return Err(Error::file(path, "this is a file; give a folder for the run"));
    }
    let has = |name: &str| path.join(name).exists();
    let is_run = is_unfinished(path) || has(FINISHED) || has(Classifier::FILE_NAME) && has(SUMMARY);
    let is_ours = |entry: &PathBuf| [LOCK, DRAFTS, EVENTS].iter().any(|name| entry.ends_with(name));
    if is_run || !path.exists() || entries(path)?.iter().all(is_ours) {
        return Ok(());
    }
    Err(Error::file(path, "the folder holds other things than a run; give a new one"))
}

/// The system lets go of the lock when its process ends, however that happens.
fn lock(folder: &Path) -> Result<File> {
    let path = folder.join(LOCK);
    let file = fs::create_dir_all(folder).and_then(|()| File::create(&path)).map_err(Error::io(folder))?;
    // A run that has just ended may have removed the file since it was opened.
    let is_in_place = || io::Result::Ok(Handle::from_file(file.try_clone()?)? == Handle::from_path(&path)?);
    match file.try_lock() {
        Ok(()) if is_in_place().unwrap_or(false) => Ok(file),
        Err(TryLockError::Error(cause)) => Err(Error::io(folder)(cause)),
        _ => Err(Error::file(folder, "another run is using this folder; give another")),
    }
}

fn series(path: &str) -> impl Iterator<Item = PathBuf> {
    [path.into()].into_iter().chain((2_u64..).map(move |number| format!("{path}-{number}").into()))
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = || fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>();
    list().map_err(Error::io(folder))
}

pub(super) fn publish(draft: &Path, folder: &Path) -> Result<()> {
    let target = folder.join(draft.file_name().expect("a draft has a name"));
    fs::rename(draft, &target).map_err(Error::io(&target))
}

/// Some file systems tell of a full disk only now.
fn flush(path: &Path) -> Result<()> {
    File::options().write(true).open(path).and_then(|file| file.sync_all()).map_err(Error::io(path))
}

fn unless_absent(removal: io::Result<()>) -> io::Result<()> {
    removal.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
