//! Telling which kind of data a path holds.

use std::path::{Path, PathBuf};

use super::label_table::{self, Places};
use super::listing::{children, has_image_extension};
use super::{folders, idx};
use crate::fetch::is_archive;
use crate::{Error, Label, Result, Set, Source, SourceOptions, file};

pub(super) fn open(path: &Path, options: &SourceOptions) -> Result<Source> {
    // A workbook is a zip archive, so this comes before unpacking.
    if file::has_extension(path, &["xlsx", "xls", "ods", "numbers"]) {
        return Err(Error::data(path, "this is a workbook; save the sheet as \"CSV UTF-8\""));
    }
    let path = &options.fetcher.fetch(path)?;
    if path.is_dir() {
        open_folder(path, options)
    } else if idx::labels_path(path).is_some() {
        idx::read_files(path, &[path.to_owned()])
    } else if has_image_extension(path) {
        Err(Error::data(path, "this is one image; give the folder or table that holds all of them"))
    } else {
        open_table(path, options)
    }
}

fn open_folder(folder: &Path, options: &SourceOptions) -> Result<Source> {
    let (subfolders, files): (Vec<_>, Vec<_>) =
        children(folder)?.into_iter().partition(|path| !has_image_extension(path) && path.is_dir());
    if files.iter().any(|path| idx::labels_path(path).is_some()) {
        return idx::read_files(folder, &files);
    }
    let wants_table =
        options.images.is_some() || options.label.as_ref().and_then(Label::column_name).is_some();
    let may_use_table = wants_table || options.label.is_none();
    if may_use_table && (wants_table || !has_class_folders(&subfolders)?) {
        if let Some(table) = label_table_among(folder, &files)? {
            return open_table(table, options);
        }
    } else if may_use_table && !subfolders.iter().any(|path| holds_training_images(path)) {
        // Folders beside a table that really labels their files are batches or cameras, not classes.
        let mut tables =
            files.iter().filter(|path| is_table(path) && file::lower_case_name(path).contains("label"));
        if let Some(source) = tables.find_map(|table| open_table(table, options).ok()) {
            return Ok(source);
        }
    }
    // Archives usually wrap their contents in one folder.
    if let [only] = &subfolders[..]
        && !files.iter().any(|path| has_image_extension(path))
        && Set::from_name(&file::lower_case_name(only)).is_none()
        && children(only)?.iter().any(|path| holds_labels(path))
    {
        return open_folder(only, options);
    }
    if wants_table {
        return Err(Error::data(folder, "holds no label table; give the CSV file itself"));
    }
    folders::read(folder, options.label.as_ref())
}

fn is_table(path: &Path) -> bool {
    file::has_extension(path, &["csv", "tsv"])
}

fn holds_labels(path: &Path) -> bool {
    is_table(path) || idx::labels_path(path).is_some() || path.is_dir()
}

/// Whether the folders say what the classes are, in which case a table beside them is not needed.
fn has_class_folders(subfolders: &[PathBuf]) -> Result<bool> {
    match subfolders.iter().find(|path| holds_training_images(path)) {
        Some(training) => Ok(children(training)?.iter().filter(|path| path.is_dir()).nth(1).is_some()),
        None => Ok(subfolders.len() > 1),
    }
}

/// Whether a folder or archive is named as a competition names its images: `train`, `train_images`, `images`.
fn holds_training_images(path: &Path) -> bool {
    let name = file::lower_case_name(path);
    let first_word = name.split(['_', '-', '.', ' ']).next().unwrap_or_default();
    ["train", "training", "images"].contains(&first_word)
}

/// The only table among `files`, or the only one whose name speaks of labels or training.
fn label_table_among<'a>(folder: &Path, files: &'a [PathBuf]) -> Result<Option<&'a Path>> {
    let mut tables: Vec<&PathBuf> = files.iter().filter(|path| is_table(path)).collect();
    for word in ["train", "label"] {
        if tables.iter().any(|path| file::lower_case_name(path).contains(word)) {
            tables.retain(|path| file::lower_case_name(path).contains(word));
        }
    }
    match tables[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        _ => {
            let names: Vec<_> = tables.iter().filter_map(|table| table.file_name()).take(5).collect();
            Err(Error::data(
                folder,
                format!("holds several tables, among them {names:?}; give the one with the labels"),
            ))
        }
    }
}

fn open_table(table: &Path, options: &SourceOptions) -> Result<Source> {
    let beside = table.parent().unwrap_or(Path::new(""));
    let base = match &options.images {
        Some(images) => options.fetcher.fetch(images)?,
        None => beside.to_owned(),
    };
    let search = || {
        if options.images.is_some() {
            return Ok(base.clone());
        }
        // `test` often reuses the ids of `train`, so the search is narrowed where the names allow.
        let folder = if beside.as_os_str().is_empty() { Path::new(".") } else { beside };
        let is_about_training = !file::lower_case_name(table).contains("test");
        let neighbours = children(folder)?;
        let has_valid =
            neighbours.iter().any(|path| Set::from_name(&file::lower_case_name(path)) == Some(Set::Valid));
        match neighbours
            .iter()
            .find(|path| holds_training_images(path) && (path.is_dir() || is_archive(path)))
        {
            Some(images) if is_about_training && !has_valid => options.fetcher.fetch(images),
            _ => Ok(folder.to_owned()),
        }
    };
    label_table::read(table, &Places { base: &base, search: &search }, options.label.as_ref())
}
