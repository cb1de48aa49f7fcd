//! Going through the files below a folder without holding their names.

use std::collections::BinaryHeap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io, vec};

use super::listing::is_hidden;

/// A sorted walk holds this many of a folder's names at a time, or more if [`MOST_PASSES`] demands it.
const SMALLEST_LOT: usize = 4096;

/// A sorted walk reads a large folder about this many times, which keeps its time in step with the folder's size.
const MOST_PASSES: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    Any,
    ByPath,
}

/// The visible files below a folder, and the links and folders that could not be followed, each with the cause.
/// It follows links, except those that lead back up.
pub(super) struct Walk {
    order: Order,
    /// The folders that it is in, the outermost first.
    open: Vec<Folder>,
}

struct Folder {
    path: PathBuf,
    /// The path with its links resolved.
    real: PathBuf,
    names: Box<dyn Iterator<Item = io::Result<Name>> + Send>,
}

/// A folder's name ends in a slash, so that the order of names is that of whole paths.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Name {
    text: OsString,
    is_file: bool,
}

impl Walk {
    pub fn new(folder: &Path, order: Order) -> io::Result<Self> {
        let mut walk = Self { order, open: Vec::new() };
        walk.enter(folder)?;
        Ok(walk)
    }

    fn enter(&mut self, path: &Path) -> io::Result<()> {
        let real = path.canonicalize()?;
        // A link to anything above would take in all its other contents before it came round again.
        if !self.open.iter().any(|folder| folder.real.starts_with(&real)) {
            let names: Box<dyn Iterator<Item = _> + Send> = match self.order {
                Order::Any => Box::new(names(path)?),
                Order::ByPath => Box::new(Sorted::new(path, SMALLEST_LOT)?),
            };
            self.open.push(Folder { path: path.into(), real, names });
        }
        Ok(())
    }
}

impl Iterator for Walk {
    type Item = Result<PathBuf, (PathBuf, io::Error)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let folder = self.open.last_mut()?;
            match folder.names.next() {
                None => drop(self.open.pop()),
                Some(Err(cause)) => return Some(Err((self.open.pop()?.path, cause))),
                Some(Ok(Name { text, is_file })) => {
                    let path = folder.path.join(Path::new(&text).components().as_path());
                    if is_file {
                        return Some(Ok(path));
                    } else if let Err(cause) = self.enter(&path) {
                        return Some(Err((path, cause)));
                    }
                }
            }
        }
    }
}

/// The visible files, folders and broken links directly in `folder`.
fn names(folder: &Path) -> io::Result<impl Iterator<Item = io::Result<Name>> + use<>> {
    let name = |entry: fs::DirEntry| {
        let mut text = Some(entry.file_name()).filter(|text| !is_hidden(text))?;
        let followed = |kind: fs::FileType| {
            if kind.is_symlink() { Ok(entry.path().metadata()?.file_type()) } else { Ok(kind) }
        };
        let is_file = match entry.file_type().and_then(followed) {
            Ok(kind) if kind.is_dir() => {
                text.push("/");
                false
            }
            // Reading a pipe or a device might never end.
            Ok(kind) => kind.is_file().then_some(true)?,
            // Entering it will fail, and give the cause.
            Err(_) => false,
        };
        Some(Name { text, is_file })
    };
    Ok(fs::read_dir(folder)?.filter_map(move |entry| entry.map(name).transpose()))
}

/// A folder's names in order. Each pass over the folder keeps the lot that comes next.
struct Sorted {
    folder: PathBuf,
    lot: vec::IntoIter<Name>,
    lot_size: usize,
    /// The end of this lot, if more names follow it.
    last: Option<Name>,
}

impl Sorted {
    fn new(folder: &Path, lot_size: usize) -> io::Result<Self> {
        let mut sorted = Self { folder: folder.into(), lot: vec::IntoIter::default(), lot_size, last: None };
        sorted.read_lot()?;
        Ok(sorted)
    }

    fn read_lot(&mut self) -> io::Result<()> {
        self.lot = vec::IntoIter::default();
        let (after, mut smallest, mut remaining) = (self.last.take(), BinaryHeap::new(), 0_usize);
        for name in names(&self.folder)? {
            let name = name?;
            if after.as_ref().is_none_or(|after| name > *after) {
                remaining += 1;
                if smallest.len() < self.lot_size {
                    smallest.push(name);
                } else if let Some(mut largest) = smallest.peek_mut().filter(|largest| name < **largest) {
                    *largest = name;
                }
            }
        }
        self.last = smallest.peek().filter(|_| remaining > smallest.len()).cloned();
        self.lot_size = self.lot_size.max(remaining / MOST_PASSES);
        self.lot = smallest.into_sorted_vec().into_iter();
        Ok(())
    }
}

impl Iterator for Sorted {
    type Item = io::Result<Name>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.lot.len() == 0
            && self.last.is_some()
            && let Err(cause) = self.read_lot()
        {
            return Some(Err(cause));
        }
        self.lot.next().map(Ok)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_once_and_in_order_with_lots_of_any_size() {
        let folder = tempfile::tempdir().unwrap();
        let mut expected: Vec<OsString> = (0..60).map(|number| number.to_string().into()).collect();
        expected.iter().for_each(|name| fs::write(folder.path().join(name), "").unwrap());
        expected.sort();
        for lot_size in [1, 2, 7, 30, 59, 60, 61] {
            let found: Vec<_> =
                Sorted::new(folder.path(), lot_size).unwrap().map(|name| name.unwrap().text).collect();
            assert_eq!(found, expected);
        }
    }
}
