//! From a table's cell to the file that it means.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::listing::relative_name;
use crate::{Listing, Result};

/// Finds files by path, by bare name, or by an id that lacks the extension.
pub struct FileIndex {
    files: Vec<PathBuf>,
    /// From the most exact spelling to the least. The first that knows a cell decides.
    spellings: [HashMap<String, Vec<usize>>; 3],
}

impl FileIndex {
    /// Indexes the images below `folder`.
    pub fn folder(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        Ok(Self::new(Listing::folder(folder)?.images, folder))
    }

    /// Indexes `files`, whose paths count from `folder`.
    pub fn new(files: Vec<PathBuf>, folder: &Path) -> Self {
        let mut spellings: [HashMap<String, Vec<usize>>; 3] = Default::default();
        for (number, file) in files.iter().enumerate() {
            let path = relative_name(file, folder);
            let name = path.rsplit('/').next().unwrap_or_default();
            for (keys, spelling) in spellings.iter_mut().zip([&path, name, &loosely(name)]) {
                let id = spelling.rsplit_once('.').map(|(id, extension)| (id, extension.contains('/')));
                keys.entry(spelling.to_owned()).or_default().push(number);
                if let Some((id, false)) = id {
                    keys.entry(id.to_owned()).or_default().push(number);
                }
            }
        }
        Self { files, spellings }
    }

    /// The one file that `cell` names, or a message that says why there is not exactly one.
    pub fn find(&self, cell: &str) -> Result<&Path, String> {
        let path = with_forward_slashes(cell);
        let keys = [path.as_str(), &path, &loosely(&path)];
        let found = self.spellings.iter().zip(keys).find_map(|(known, key)| known.get(key));
        match found.map_or(&[][..], Vec::as_slice) {
            [] => Err(format!("there is no image {cell:?}; correct or remove the row")),
            [only] => Ok(&self.files[*only]),
            [first, second, ..] => Err(format!(
                "{cell:?} could be {} or {}; give its folder and extension",
                self.files[*first].display(),
                self.files[*second].display()
            )),
        }
    }
}

/// A name without the differences of letter case and accent encoding that Windows and macOS overlook.
fn loosely(name: &str) -> String {
    name.to_lowercase().nfc().collect()
}

pub(super) fn with_forward_slashes(cell: &str) -> String {
    cell.replace('\\', "/").trim_start_matches("./").to_owned()
}
