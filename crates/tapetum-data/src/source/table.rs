//! Tables of text, as spreadsheets save them.

use std::cmp::Reverse;
use std::path::Path;

use crate::{Error, Result, file};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// The delimiter and the header are looked for in this many rows.
const OPENING_ROWS: usize = 50;

/// Names of the column that holds the file, best first, as [`column_key`] spells them.
pub(super) const FILE_COLUMNS: &[&str] = &[
    "file",
    "filename",
    "filepath",
    "path",
    "fname",
    "imagepath",
    "imagefile",
    "imagefilename",
    "imagename",
    "image",
    "img",
    "imgpath",
    "imgname",
    "files",
    "filenames",
    "filepaths",
    "images",
    "photo",
    "imageid",
    "imgid",
    "fileid",
    "id",
    "idcode",
    "name",
];

/// Names of the column that holds the label, best first.
pub(super) const LABEL_COLUMNS: &[&str] =
    &["label", "labels", "class", "classname", "classes", "category", "target", "tags", "tag"];

/// One row of a [`Table`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// The line of the file that the row starts on, counted from 1.
    pub line: usize,
    /// The cells, without the spaces around them.
    pub cells: Vec<String>,
}

impl Row {
    /// The cell in `column`. Empty if the row stops short of it.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    fn filled_cells(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// A table whose cells are all text: `007` and `NA` are what they say.
///
/// Reads UTF-8, or UTF-16 with a byte-order mark, separated by commas, semicolons, tabs or bars. Titles
/// above the header, and empty rows, are skipped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    /// The first row that names a file or label column, or else the first with two cells.
    pub header: Row,
    /// The rows below it.
    pub rows: Vec<Row>,
}

impl Table {
    /// Reads the table in a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(&file::read_text(path)?).map_err(|message| Error::data(path, message))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let fit = |delimiter: &u8| {
            let opening: Vec<Row> = rows(text, *delimiter).take(OPENING_ROWS).collect();
            Reverse((
                opening.iter().any(is_header),
                opening.iter().filter(|row| row.filled_cells() > 1).count(),
            ))
        };
        let delimiter = DELIMITERS.into_iter().min_by_key(fit).unwrap_or(b',');
        let mut rows: Vec<Row> = rows(text, delimiter).collect();
        if let Some(last) = rows.last().filter(|last| last.cell(last.cells.len() - 1).contains(['\n', '\r']))
            && !text.trim_end().ends_with('"')
        {
            return Err(format!("line {}: a quote is never closed; close or remove it", last.line));
        }
        let opening = &rows[..rows.len().min(OPENING_ROWS)];
        let position = (opening.iter().position(is_header))
            .or_else(|| opening.iter().position(|row| row.filled_cells() > 1))
            .ok_or("no row has two cells; a table needs a file column and a label column")?;
        let header = rows.drain(..=position).next_back().expect("the header is one of the rows");
        Ok(Self { header, rows })
    }

    /// The position of the column called `name`, whatever its letter case, spaces and underscores.
    pub fn column(&self, name: &str) -> Option<usize> {
        self.header.cells.iter().position(|own| same_column(own, name))
    }
}

/// The rows of `text` that are not empty.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let (mut line, mut counted) = (1, 0);
    // With valid text in memory and rows of any length, the reader has no error left to give.
    let rows = reader.into_records().flatten().map(move |record| {
        // The reader's position is where the previous row stopped, before any blank lines.
        let mut start = record.position().map_or(counted, |position| position.byte() as usize);
        start += text.as_bytes()[start..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        let passed = &text[counted..start];
        line += passed.matches('\n').count().max(passed.matches('\r').count());
        counted = start;
        Row { line, cells: record.iter().map(|cell| cell.trim().to_owned()).collect() }
    });
    rows.filter(|row| row.filled_cells() > 0)
}

/// Whether a row names a file column, or has the label column's name where no label would be.
fn is_header(row: &Row) -> bool {
    let names = |known: &[&str]| row.cells.iter().any(|cell| known.contains(&column_key(cell).as_str()));
    row.filled_cells() > 1
        && (names(FILE_COLUMNS) || names(LABEL_COLUMNS))
        && !row.cells.iter().any(|cell| is_value(cell))
}

/// Whether a cell is a number or an image's file name. `1.jpg,photo` is a row of data, not a header.
pub(super) fn is_value(cell: &str) -> bool {
    super::listing::has_image_extension(cell.as_ref()) || cell.parse::<u64>().is_ok()
}

pub(super) fn same_column(first: &str, second: &str) -> bool {
    first == second || column_key(first) == column_key(second)
}

fn column_key(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
