//! The facts as CSV.

use std::path::Path;

use super::facts::{Facts, Located};
use crate::{Result, csv_writer};

pub(super) const NAMES: [&str; 4] = ["classes.csv", "confusion.csv", "mistakes.csv", "suspects.csv"];

/// A table with no rows is written too, so that a script always finds it.
pub(super) fn save(facts: &Facts, separator: char, folder: &Path) -> Result<()> {
    let [classes, confusion, mistakes, suspects] = NAMES.map(|name| folder.join(name));
    let label = |classes: &[String]| classes.join(&separator.to_string());
    let number = |value: f64| format!("{value:.4}");
    let score = |value: Option<f64>| value.map(number).unwrap_or_default();

    table(&classes, ["class", "items", "precision", "recall", "f1"], &facts.classes, |row| {
        [row.class.clone(), row.items.to_string(), score(row.precision), score(row.recall), score(row.f1)]
    })?;
    table(&confusion, ["actual", "predicted", "count"], &facts.confusion, |row| {
        [row.actual.to_owned(), row.predicted.to_owned(), row.count.to_string()]
    })?;
    table(&mistakes, ["file", "actual", "predicted", "confidence", "loss"], &facts.mistakes, |row| {
        [
            row.file.clone(),
            label(&row.actual),
            label(&row.predicted),
            number(row.confidence.into()),
            number(row.loss),
        ]
    })?;
    table(&suspects, ["file", "set", "actual", "suggested", "margin"], &facts.suspects, |row| {
        let Located { set, suspect, .. } = row;
        let set = serde_json::json!(set).as_str().unwrap_or_default().to_owned();
        [
            suspect.file.clone(),
            set,
            label(&suspect.actual),
            label(&suspect.suggested),
            number(suspect.margin.into()),
        ]
    })
}

fn table<Row, const COLUMNS: usize>(
    path: &Path,
    header: [&str; COLUMNS],
    rows: &[Row],
    cells: impl Fn(&Row) -> [String; COLUMNS],
) -> Result<()> {
    csv_writer::save(path, |table| {
        table.row(header)?;
        rows.iter().try_for_each(|row| table.row(cells(row)))
    })
}
