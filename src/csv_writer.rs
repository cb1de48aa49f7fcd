//! CSV that a spreadsheet shows and does not run.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::{Error, Result};

/// Writes CSV in which no cell can run as a formula: text that a spreadsheet would take for one gets an
/// apostrophe in front. A plain number such as `-1` stays as it is.
pub struct CsvWriter<Output: Write>(csv::Writer<Output>);

impl<Output: Write> CsvWriter<Output> {
    /// A buffered writer to `output`.
    pub fn new(output: Output) -> Self {
        Self(csv::Writer::from_writer(output))
    }

    /// Writes one row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<()> {
        for cell in cells {
            self.0.write_field(defuse(cell.as_ref()).as_bytes()).map_err(io_error)?;
        }
        self.0.write_record(None::<&[u8]>).map_err(io_error)
    }

    /// Writes what is buffered. Dropping the writer does too, but hides a failure.
    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Writes the file at `path`, with the rows that `fill` gives.
pub(crate) fn save(path: &Path, fill: impl FnOnce(&mut CsvWriter<File>) -> io::Result<()>) -> Result<()> {
    let mut table = CsvWriter::new(File::create(path).map_err(Error::io(path))?);
    fill(&mut table).and_then(|()| table.flush()).map_err(Error::io(path))
}

fn defuse(cell: &str) -> Cow<'_, str> {
    let is_formula = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !cell.parse().is_ok_and(f64::is_finite) {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}

/// Unlike the crate's own conversion, this keeps the kind, so that a closed pipe is still known as one.
fn io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_become_text_and_numbers_stay() {
        let mut bytes = Vec::new();
        CsvWriter::new(&mut bytes)
            .row(["=1+1", " @sum(A1)", "-2+3", "-inf", "-1", "+0.5", "a,b", "a-b"])
            .unwrap();
        assert_eq!(String::from_utf8(bytes).unwrap(), "'=1+1,' @sum(A1),'-2+3,'-inf,-1,+0.5,\"a,b\",a-b\n");
    }
}
