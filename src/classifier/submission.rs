//! A competition entry, in the form of its sample.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Classifier;
use crate::data::{FileIndex, Table};
use crate::{CsvWriter, Error, Result, csv_writer};

/// Predictions under the header, ids and order of a sample submission.
///
/// The sample's first column holds the ids. After it comes one column for the label, or a column for the
/// probability of each class, under that class's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Submission {
    /// The sample's header.
    pub header: Vec<String>,
    /// Each of its ids, with the answer's cells after it.
    pub rows: Vec<Vec<String>>,
}

impl Classifier {
    /// Fills in the `sample` submission. Each id is matched to the one of `images` that has it as its name or
    /// path, never by position.
    ///
    /// # Errors
    /// If an id has no image, several, or one that cannot be read, since the entry would then be incomplete.
    pub fn submission(
        &self,
        sample: impl AsRef<Path>,
        images: &FileIndex,
        batch_size: usize,
    ) -> Result<Submission> {
        let sample = sample.as_ref();
        let Table { header, rows } = Table::read(sample)?;
        let classes: Option<Vec<usize>> =
            header.cells[1..].iter().map(|name| self.classes().index_of(name)).collect();
        if classes.is_none() && header.cells.len() != 2 {
            let message = "its columns are neither an id and a label, nor an id and this model's classes; give a sample that fits";
            return Err(Error::file(sample, message));
        }
        let mut files = Vec::<PathBuf>::new();
        for row in &rows {
            let missing = |message| Error::file(sample, format!("line {}: {message}", row.line));
            files.push(images.find(row.cell(0)).map_err(missing)?.into());
        }
        let mut filled = Vec::new();
        for (row, outcome) in rows.iter().zip(self.predict_files(files, batch_size)?) {
            let prediction = outcome?.1?;
            let answer = match &classes {
                Some(classes) => {
                    classes.iter().map(|&class| prediction.probabilities[class].to_string()).collect()
                }
                None => vec![prediction.label],
            };
            filled.push([vec![row.cell(0).to_owned()], answer].concat());
        }
        Ok(Submission { header: header.cells, rows: filled })
    }
}

impl Submission {
    /// Writes a CSV file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        csv_writer::save(path.as_ref(), |table| self.write(table))
    }

    /// Writes the header and the rows.
    pub fn write(&self, table: &mut CsvWriter<impl Write>) -> io::Result<()> {
        [&self.header].into_iter().chain(&self.rows).try_for_each(|row| table.row(row))
    }
}
