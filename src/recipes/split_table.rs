//! A run's list of its images: each one's name, label, set and content hash.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use super::RunFolder;
use super::run_folder::{FIRST_MODEL_FILES, MODEL_FILES};
use crate::data::{DataLoaders, Loader, Row, Table, Thumbnails};
use crate::error::require;
use crate::{Classifier, Description, Error, Result, csv_writer};

const COLUMNS: [&str; 4] = ["file", "label", "set", "hash"];

pub(super) fn save(path: &Path, data: &DataLoaders, label_separator: char) -> Result<()> {
    let sets = [("train", Some(&data.train)), ("valid", data.valid.as_ref()), ("test", data.test.as_ref())];
    csv_writer::save(path, |table| {
        table.row(COLUMNS)?;
        for (set, loader) in sets {
            for record in loader.into_iter().flat_map(|loader| loader.records()) {
                let labels = record.labels.join(&label_separator.to_string());
                table.row([&record.name, &labels, set, &format!("{:#018x}", record.hash)])?;
            }
        }
        Ok(())
    })
}

/// Names the first image that differs between two lists.
pub(super) fn first_difference(before: &Table, now: &Table) -> Option<String> {
    fn by_name(table: &Table) -> HashMap<&str, &Row> {
        table.rows.iter().map(|row| (row.cell(0), row)).collect()
    }
    let only_in = |own: &Table, other: &HashMap<&str, &Row>, change: &str| {
        let row = own.rows.iter().find(|row| !other.contains_key(row.cell(0)))?;
        Some(format!("{} {change}", row.cell(0)))
    };
    let (earlier, present) = (by_name(before), by_name(now));
    let other_cell = |column: usize, describe: fn(&str, &str) -> String| {
        now.rows.iter().find_map(|row| {
            let (name, cell) = (row.cell(0), row.cell(column));
            let (old, new) = (earlier.get(name)?.cell(column), present[name].cell(column));
            (old != new).then(|| format!("{name} {}", describe(old, cell)))
        })
    };
    // Any other change can move images between the sets, so those come last.
    only_in(before, &present, "is gone or cannot be used")
        .or_else(|| only_in(now, &earlier, "is new"))
        .or_else(|| other_cell(3, |_, _| "has other contents".into()))
        .or_else(|| other_cell(1, |old, new| format!("was labelled {old:?} and is labelled {new:?}")))
        .or_else(|| other_cell(2, |old, new| format!("was in the {old} set and is in the {new} set")))
}

/// What a run has recorded of its images.
pub(super) struct Seen {
    pub trained_on: HashSet<u64>,
    /// The run has compared these with its training images, and more closely than thumbnails can.
    held_out: HashSet<u64>,
    thumbnails: Option<Thumbnails>,
}

impl Seen {
    /// `None` unless `model` is a run's folder or the model file in one.
    pub fn read(model: &Path, description: &Description) -> Result<Option<Self>> {
        let file = if model.is_dir() { model.join(Classifier::FILE_NAME) } else { model.into() };
        let names = [MODEL_FILES, FIRST_MODEL_FILES].into_iter().find(|names| file.ends_with(names[0]));
        let paths = names.map(|names| names.map(|name| file.with_file_name(name)));
        let Some([_, split, path]) = paths.filter(|paths| paths[1].is_file()) else { return Ok(None) };
        let altered =
            |path: &Path| Error::file(path, "it is not as this model's run wrote it; restore or remove it");
        let table = Table::read(&split)?;
        let hashes = |is_training: bool| -> Option<Vec<u64>> {
            let (set, hash) = table.column("set").zip(table.column("hash"))?;
            let rows = table.rows.iter().filter(|row| (row.cell(set) == "train") == is_training);
            rows.map(|row| u64::from_str_radix(row.cell(hash).strip_prefix("0x")?, 16).ok()).collect()
        };
        let fits = |hashes: &Vec<u64>| {
            description.training_set.as_ref().is_none_or(|own| *own == digest(hashes.iter().copied()))
        };
        let (trained_on, held_out) =
            hashes(true).filter(fits).zip(hashes(false)).ok_or_else(|| altered(&split))?;
        let bytes = path.is_file().then(|| fs::read(&path)).transpose().map_err(Error::io(&path))?;
        let thumbnails =
            bytes.map(|bytes| Thumbnails::from_bytes(&bytes, trained_on.len()).ok_or_else(|| altered(&path)));
        Ok(Some(Self {
            thumbnails: thumbnails.transpose()?,
            trained_on: trained_on.into_iter().collect(),
            held_out: held_out.into_iter().collect(),
        }))
    }

    /// The `images` that are not resized or recompressed copies of a training image.
    pub fn without_near_copies(self, images: &Loader) -> Result<Loader> {
        let unknown =
            images.indices().iter().zip(images.hashes()).filter(|(_, hash)| !self.held_out.contains(hash));
        let unknown: HashSet<usize> = unknown.map(|(&index, _)| index).collect();
        let Some(thumbnails) = self.thumbnails.filter(|_| !unknown.is_empty()) else {
            return Ok(images.clone());
        };
        let copies = thumbnails.copies_among(&images.filter(|index| unknown.contains(&index))?);
        let copies: HashSet<usize> = copies.into_iter().collect();
        require(copies.len() < images.len(), || {
            "the model trained on all the usable images, or on copies of them; give some that it has not seen"
                .into()
        })?;
        Ok(images.filter(|index| !copies.contains(&index))?)
    }
}

impl RunFolder {
    /// The hashes of the images that a model trained on, if `model` is a run's folder or its model file.
    pub fn trained_on(model: &Path, description: &Description) -> Result<Option<HashSet<u64>>> {
        Ok(Seen::read(model, description)?.map(|seen| seen.trained_on))
    }
}

/// The same for the same hashes in any order.
pub(super) fn digest(hashes: impl IntoIterator<Item = u64>) -> String {
    format!("{:016x}", hashes.into_iter().fold(0, u64::wrapping_add))
}
