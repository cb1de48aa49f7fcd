//! The folder that a run's results go to.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::TrainingSummary;
use crate::data::{DataLoaders, Table};
use crate::train::Recorder;
use crate::{Classifier, Error, Result, csv_writer};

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
        let run = Self::overwrite(path)?;
        if run.is_empty()? {
            return Ok(run);
        }
        Err(Error::file(
            &run.path,
            "the folder is not empty; give another, or allow overwriting it (--overwrite)",
        ))
    }

    /// Claims a folder whatever it holds. A finished run replaces the files of an earlier one, and no others.
    pub fn overwrite(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.is_file() {
            return Err(Error::file(path, "this is a file; give a folder for the run"));
        }
        let is_new = !path.exists();
        fs::create_dir_all(path).map_err(Error::io(path))?;
        let lock = File::create(path.join(LOCK)).map_err(Error::io(path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.into(), is_new, _lock: lock }),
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
    pub fn trained_on(model: &Path) -> Result<Option<HashSet<u64>>> {
        let split = if model.ends_with(Classifier::FILE_NAME) {
            model.with_file_name(SPLIT)
        } else {
            model.join(SPLIT)
        };
        if !split.is_file() {
            return Ok(None);
        }
        let table = Table::read(&split)?;
        let hashes = table.column("set").zip(table.column("hash")).and_then(|(set, hash)| {
            let trained = table.rows.iter().filter(|row| row.cell(set) == "train");
            trained.map(|row| u64::from_str_radix(row.cell(hash).strip_prefix("0x")?, 16).ok()).collect()
        });
        hashes
            .map(Some)
            .ok_or_else(|| Error::file(&split, "it is not as the run wrote it; restore or remove it"))
    }

    fn is_empty(&self) -> Result<bool> {
        let mut entries = fs::read_dir(&self.path).map_err(Error::io(&self.path))?;
        Ok(entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == LOCK)))
    }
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
