//! The folder that a run's results go to.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::TrainingSummary;
use crate::data::{DataLoaders, Table};
use crate::train::Recorder;
use crate::{Classifier, Description, Error, Result, csv_writer};

const LOCK: &str = ".lock";
const LOG: &str = "log.csv";
const SPLIT: &str = "split.csv";
const SUMMARY: &str = "summary.json";

/// A folder that this process, and no other, may write a run to.
///
/// Claiming it before training finds out early that it is taken or cannot be written. Results are written at
/// the end, so a run that fails leaves the folder as it found it.
#[derive(Debug)]
pub struct RunFolder {
    path: PathBuf,
    is_new: bool,
    _lock: File,
}

impl RunFolder {
    /// Claims a folder that is empty or does not exist yet.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        Self::claim(path.as_ref(), false)
    }

    /// The same, or one that holds an earlier run. A finished run replaces that run's files, and no others.
    pub fn overwrite(path: impl AsRef<Path>) -> Result<Self> {
        Self::claim(path.as_ref(), true)
    }

    fn claim(path: &Path, may_replace: bool) -> Result<Self> {
        // Before the lock, so that nothing is written into a folder of other things.
        Self::check(path, may_replace)?;
        let is_new = !path.exists();
        fs::create_dir_all(path).map_err(Error::io(path))?;
        let lock = File::create(path.join(LOCK)).map_err(Error::io(path))?;
        match lock.try_lock() {
            Ok(()) => {
                let run = Self { path: path.into(), is_new, _lock: lock };
                // Another run may have finished here in the meantime.
                Self::check(path, may_replace).map(|()| run)
            }
            Err(TryLockError::WouldBlock) => {
                Err(Error::file(path, "another run is using this folder; give another"))
            }
            Err(TryLockError::Error(cause)) => Err(Error::io(path)(cause)),
        }
    }

    /// Claims the first of `path`, `path-2`, `path-3` and so on that does not exist yet.
    pub fn numbered(path: &str) -> Result<Self> {
        let mut names =
            [path.to_owned()].into_iter().chain((2_u64..).map(|number| format!("{path}-{number}")));
        Self::create(names.find(|name| !Path::new(name).exists()).expect("the numbers do not run out"))
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The model file of the finished run.
    pub fn model_path(&self) -> PathBuf {
        self.path.join(Classifier::FILE_NAME)
    }

    /// Writes `model.safetensors`, `split.csv`, `log.csv` and `summary.json`.
    pub(super) fn finish(
        &self,
        classifier: &Classifier,
        data: &DataLoaders,
        recorder: &Recorder,
        summary: &TrainingSummary,
    ) -> Result<()> {
        // The model comes first, since it alone cannot be made again in a moment.
        classifier.save(self.model_path())?;
        let separator = classifier.description().label_separator.to_string();
        csv_writer::save(&self.path.join(SPLIT), |table| {
            table.row(["file", "label", "set", "hash"])?;
            for (set, loader) in
                [("train", Some(&data.train)), ("valid", data.valid.as_ref()), ("test", data.test.as_ref())]
            {
                for record in loader.into_iter().flat_map(|loader| loader.records()) {
                    table.row([
                        &record.name,
                        &record.labels.join(&separator),
                        set,
                        &format!("{:#018x}", record.hash),
                    ])?;
                }
            }
            Ok(())
        })?;
        recorder.save_csv(self.path.join(LOG))?;
        let json = serde_json::to_string_pretty(summary).expect("a summary is plain data") + "\n";
        fs::write(self.path.join(SUMMARY), json).map_err(Error::io(&self.path.join(SUMMARY)))
    }

    /// The hashes of the images that a model trained on, if `model` is a run's folder or its model file.
    pub fn trained_on(model: &Path, description: &Description) -> Result<Option<HashSet<u64>>> {
        let split = if model.ends_with(Classifier::FILE_NAME) {
            model.with_file_name(SPLIT)
        } else {
            model.join(SPLIT)
        };
        if !split.is_file() {
            return Ok(None);
        }
        let table = Table::read(&split)?;
        let hashes: Option<Vec<u64>> =
            table.column("set").zip(table.column("hash")).and_then(|(set, hash)| {
                let trained = table.rows.iter().filter(|row| row.cell(set) == "train");
                trained.map(|row| u64::from_str_radix(row.cell(hash).strip_prefix("0x")?, 16).ok()).collect()
            });
        let fits = |hashes: &Vec<u64>| {
            description.training_set.as_ref().is_none_or(|own| *own == digest(hashes.iter().copied()))
        };
        hashes.filter(fits).map(|hashes| Some(hashes.into_iter().collect())).ok_or_else(|| {
            Error::file(&split, "it is not as this model's run wrote it; restore or remove it")
        })
    }

    fn check(path: &Path, may_replace: bool) -> Result<()> {
        if path.is_file() {
            return Err(Error::file(path, "this is a file; give a folder for the run"));
        }
        let is_empty = !path.exists()
            || fs::read_dir(path)
                .map_err(Error::io(path))?
                .all(|entry| entry.is_ok_and(|entry| entry.file_name() == LOCK));
        let is_run = [Classifier::FILE_NAME, SUMMARY].iter().all(|name| path.join(name).is_file());
        match (is_empty, is_run) {
            (false, false) => {
                Err(Error::file(path, "the folder holds other things than a run; give a new one"))
            }
            (false, true) if !may_replace => Err(Error::file(
                path,
                "the folder holds a run; give another, or allow replacing it (--overwrite)",
            )),
            _ => Ok(()),
        }
    }
}

/// The same for the same hashes in any order.
pub(super) fn digest(hashes: impl IntoIterator<Item = u64>) -> String {
    format!("{:016x}", hashes.into_iter().fold(0, u64::wrapping_add))
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        // Neither is needed for a later run to work, and the second fails if there are results.
        let _ = fs::remove_file(self.path.join(LOCK));
        if self.is_new {
            let _ = fs::remove_dir(&self.path);
        }
    }
}
