//! Files that appear whole or not at all.

use std::fs::File;
use std::path::Path;

use crate::{Error, Result};

/// Has `fill` write a hidden file beside `path`, flushes it to the disk, and renames it.
pub(crate) fn write_atomically(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    // Unlike `tempfile_in`, this gives the permissions of any other new file.
    let hidden = tempfile::Builder::new().make_in(folder, |hidden| File::create_new(hidden));
    let mut hidden = hidden.map_err(Error::io(path))?;
    fill(hidden.as_file_mut())?;
    hidden.as_file().sync_all().map_err(Error::io(path))?;
    hidden.persist(path).map(drop).map_err(|failure| Error::io(path)(failure.error))
}
