//! Where results go.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use clap::Args;
use serde::Serialize;
use tapetum::{Error, Result, Team};

/// What messages call stdout.
pub const STANDARD_OUTPUT: &str = "standard output";

#[derive(Args)]
pub struct Format {
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
}

impl Format {
    pub fn print(&self, result: &(impl Serialize + Display)) -> Result<()> {
        if !Team::current().leads() {
            return Ok(());
        }
        let text = if self.json { to_json(result) } else { result.to_string() };
        writeln!(io::stdout(), "{text}").map_err(Error::io(STANDARD_OUTPUT.as_ref()))
    }
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("results are plain data")
}

/// The file at `path`, or else stdout.
pub fn open(path: Option<&Path>) -> Result<BufWriter<Box<dyn Write>>> {
    Ok(BufWriter::new(match path {
        Some(path) => Box::new(File::create(path).map_err(Error::io(path))?),
        None => Box::new(io::stdout()),
    }))
}

/// Refuses a file unless it is empty or `is_own` knows its first line, since a slip of the hand must not cost a model
/// or a table of labels.
pub fn check_replaceable(path: &Path, is_own: fn(&[u8]) -> bool) -> Result<()> {
    const LONGEST_LINE: u64 = 1 << 20;
    let mut line = Vec::new();
    if path.is_file() {
        let file = File::open(path).map_err(Error::io(path))?;
        BufReader::new(file.take(LONGEST_LINE)).read_until(b'\n', &mut line).map_err(Error::io(path))?;
    }
    if line.is_empty() || is_own(&line) {
        return Ok(());
    }
    let message = "the file exists; give another, or allow replacing it (--overwrite)".into();
    Err(Error::File { path: path.into(), message })
}

/// A message may quote a file's name, which may hold a line break or a terminal's escape code.
pub fn one_line(message: &impl Display) -> String {
    message.to_string().replace(char::is_control, " ")
}
