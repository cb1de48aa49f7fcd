//! Whole files in memory, within the size limit.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::{Error, ImageFault, MAX_FILE_BYTES, Result};

/// Reads all of the file at `path`.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path).map_err(Error::io(path))?;
    let length = file.metadata().map_err(Error::io(path))?.len();
    read_within_limit(file, length)
        .map_err(Error::io(path))?
        .ok_or_else(|| ImageFault::TooManyBytes.named(path.display()))
}

/// Reads a text file: UTF-8, or UTF-16 if a byte-order mark says so.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = read(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(Error::data(path, "not UTF-8 text; save it as UTF-8 (\"CSV UTF-8\" in a spreadsheet)"));
    }
    Ok(text.into_owned())
}

/// Reads a stream of about `expected` bytes to its end, or gives `None` if it is over the limit.
pub(crate) fn read_within_limit(reader: impl Read, expected: u64) -> io::Result<Option<Vec<u8>>> {
    if expected > MAX_FILE_BYTES {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(expected as usize);
    reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= MAX_FILE_BYTES).then_some(bytes))
}

/// The first bytes of a file, enough to tell its format. Empty if it cannot be read.
pub(crate) fn head(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(512).read_to_end(&mut bytes)) {
        Ok(_) => bytes,
        Err(_) => Vec::new(),
    }
}

/// The last part of `path` in lower case, for matching names as people spell them.
pub(crate) fn lower_case_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Whether `path` ends in one of `extensions`, in any letter case.
pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}
