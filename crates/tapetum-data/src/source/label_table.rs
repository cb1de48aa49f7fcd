//! Images named and labelled by the rows of a table.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::item::{Cells, Origin};
use super::listing::relative_name;
use super::lookup::with_forward_slashes;
use super::table::{FILE_COLUMNS, LABEL_COLUMNS, is_value};
use crate::{Error, FileIndex, Item, Label, Problem, ProblemKind, Result, Row, Set, Source, Table};

const VALID_COLUMNS: &[&str] = &["is_valid", "is_val", "is_validation", "valid", "validation"];
const SET_COLUMNS: &[&str] = &["split", "set", "subset", "data set"];

/// What a spreadsheet saves in place of a formula that failed, such as a look-up of the label.
const FORMULA_ERRORS: &[&str] =
    &["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"];

/// Where a table's files are: paths count from `base`, and bare names and ids are looked up in `search`.
pub(super) struct Places<'a> {
    pub base: &'a Path,
    pub search: &'a dyn Fn() -> Result<PathBuf>,
}

pub(super) fn read(path: &Path, places: &Places, label: Option<&Label>) -> Result<Source> {
    let mut table = Table::read(path)?;
    let mut files = Files { places, index: None };
    if lacks_header(&table, &mut files)? {
        table.rows.insert(0, table.header.clone());
        table.header.cells = vec!["file".to_owned(), "label".to_owned()];
    }
    let columns = Columns::choose(&table, label).map_err(|message| Error::data(path, message))?;
    let header: Arc<[String]> = table.header.cells.into();

    let mut source = Source::empty(path);
    for row in table.rows {
        let at_line = |message| format!("line {}: {message}", row.line);
        // An unquoted separator in a cell shifts the others, and would give a wrong label in silence.
        if row.cells.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            let message = "more cells than the header has; put quotes around cells that hold the separator";
            return Err(Error::data(path, at_line(message.to_owned())));
        }
        if [Some(columns.file), columns.label]
            .into_iter()
            .flatten()
            .any(|column| row.cell(column).contains(['\n', '\r']))
        {
            return Err(Error::data(
                path,
                at_line("a cell runs over several lines; check its quotes".to_owned()),
            ));
        }
        let (name, file) = match files.find(row.cell(columns.file))? {
            Ok(found) => found,
            Err(message) => {
                source.problems.push(Problem::new(
                    ProblemKind::MissingFile,
                    path.display(),
                    at_line(message),
                ));
                continue;
            }
        };
        let set = columns.set_of(&row).map_err(|message| Error::data(path, at_line(message)))?;
        let labels = Vec::from_iter(columns.label.map(|column| row.cell(column).to_owned()));
        let cells = Some(Box::new(Cells { header: Arc::clone(&header), values: row.cells }));
        let mut item = Item { set, cells, ..Item::new(name, Origin::File(file), labels) };
        if let Some(label) = label {
            item.labels = label.of(&item);
        }
        if let Some(error) = item.labels.iter().find(|label| FORMULA_ERRORS.contains(&label.as_str())) {
            let message = format!("its label cell holds the spreadsheet's error {error}; correct it");
            source.problems.push(Problem::new(ProblemKind::Unlabelled, &item, message));
            continue;
        }
        source.items.push(item);
    }

    if source.items.is_empty() {
        let message = match source.problems.first() {
            Some(first) if first.kind == ProblemKind::Unlabelled => format!("no image has a label ({first})"),
            Some(first) => {
                format!("none of its files was found; give the images' folder ({})", first.message)
            }
            None => "the table has no rows; add one for each image".to_owned(),
        };
        return Err(Error::data(path, message));
    }
    Ok(source)
}

/// Whether the first row of a table of two columns is already data.
fn lacks_header(table: &Table, files: &mut Files) -> Result<bool> {
    let first = table.header.cell(0);
    let is_named = FILE_COLUMNS.iter().any(|name| table.column(name) == Some(0));
    Ok(table.header.cells.len() == 2 && !is_named && (is_value(first) || files.find(first)?.is_ok()))
}

struct Files<'a> {
    places: &'a Places<'a>,
    /// Built only when a cell is not a plain path, since that means listing or unpacking every image.
    index: Option<(PathBuf, FileIndex)>,
}

impl Files<'_> {
    /// The name and path of the file in `cell`, or why there is none.
    fn find(&mut self, cell: &str) -> Result<Result<(String, PathBuf), String>> {
        let name = with_forward_slashes(cell);
        let direct = self.places.base.join(&name);
        if direct.is_file() {
            return Ok(Ok((name, direct)));
        }
        let (folder, index) = match &mut self.index {
            Some(built) => built,
            empty => {
                let folder = (self.places.search)()?;
                let index = FileIndex::folder(&folder)?;
                empty.insert((folder, index))
            }
        };
        Ok(index.find(cell).map(|file| (relative_name(file, folder), file.to_owned())))
    }
}

struct Columns {
    file: usize,
    label: Option<usize>,
    is_valid: Option<usize>,
    set: Option<usize>,
}

impl Columns {
    fn choose(table: &Table, rule: Option<&Label>) -> Result<Self, String> {
        let named = |names: &[&str]| names.iter().find_map(|name| table.column(name));
        let header = &table.header.cells;
        let unclear = |what: &str| format!("no {what} column among {header:?}; rename the right one");
        let is_valid = named(VALID_COLUMNS);
        let names_sets =
            |&column: &usize| table.rows.iter().any(|row| Set::from_name(row.cell(column)).is_some());
        let set = named(SET_COLUMNS).filter(names_sets);
        // The columns that could still be the file or the label. A data frame's index has no name.
        let others = |taken: Option<usize>| -> Vec<usize> {
            let is_free = |&column: &usize| ![is_valid, set, taken].contains(&Some(column));
            (0..header.len()).filter(is_free).filter(|&column| !header[column].is_empty()).collect()
        };

        let label = match rule.and_then(Label::column_name) {
            Some(name) => Some(table.column(name).ok_or_else(|| unclear(&format!("{name:?}")))?),
            None => named(LABEL_COLUMNS),
        };
        let file = match (named(FILE_COLUMNS), label, &others(label)[..]) {
            (Some(file), ..) | (None, Some(_), &[file]) | (None, None, &[file, _]) => file,
            _ => return Err(unclear("\"file\"")),
        };
        let label = match (label, &others(Some(file))[..]) {
            (Some(label), _) | (None, &[label]) => Some(label),
            _ if rule.is_some() => None,
            _ => return Err(unclear("\"label\"") + ", or name it (--label-column)"),
        };
        for column in [Some(file), label, is_valid].into_iter().flatten() {
            if header.iter().filter(|name| name.eq_ignore_ascii_case(&header[column])).count() > 1 {
                return Err(format!("two columns are called {:?}; rename one", header[column]));
            }
        }
        Ok(Self { file, label, is_valid, set })
    }

    fn set_of(&self, row: &Row) -> Result<Option<Set>, String> {
        match (self.is_valid.map(|column| row.cell(column)), self.set.map(|column| row.cell(column))) {
            (Some(cell), _) => match truth(cell) {
                Some(is_valid) => Ok(Some(if is_valid { Set::Valid } else { Set::Train })),
                None => Err(format!("is_valid is {cell:?}; write 1 or 0")),
            },
            (None, Some(cell)) => match Set::from_name(cell) {
                None => Err(format!("{cell:?} is not a set; write train, valid or test")),
                set => Ok(set),
            },
            (None, None) => Ok(None),
        }
    }
}

/// What a cell says, if it says yes or no. An empty cell says no.
pub(crate) fn truth(cell: &str) -> Option<bool> {
    match cell.to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "x" => Some(true),
        "false" | "f" | "no" | "n" | "" => Some(false),
        number => match number.replace(',', ".").parse::<f64>() {
            Ok(1.0) => Some(true),
            Ok(0.0) => Some(false),
            _ => None,
        },
    }
}
