//! The images to predict.

use std::path::{Path, PathBuf};
use std::vec;

use super::listing::{is_image, no_images};
use super::walk::{Order, Walk};
use crate::fetch::is_archive;
use crate::{Error, Fetcher, Result};

/// The paths of the images to predict, in the order given: each file as it is, and the images in each folder or
/// archive, sorted by path. They are found as they are asked for, so their number hardly affects memory.
///
/// A file that is named outright, a broken link and a folder that cannot be entered are all kept, so that their
/// failures get rows in the results.
pub struct Inputs {
    given: vec::IntoIter<PathBuf>,
    folder: Option<Walk>,
    total: usize,
}

impl Inputs {
    /// Unpacks the archives, and counts the images.
    ///
    /// # Errors
    /// If a folder or an archive cannot be read, or has no images.
    pub fn new(inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let (mut given, mut total) = (Vec::new(), 0);
        for input in inputs {
            let input = input.as_ref();
            let path = if is_archive(input) { Fetcher::default().fetch(input)? } else { input.into() };
            let mut count = 1;
            if path.is_dir() {
                count = Walk::new(&path, Order::Any).map_err(Error::io(&path))?.filter_map(kept).count();
            }
            if count == 0 {
                return Err(no_images(input));
            }
            total += count;
            given.push(path);
        }
        Ok(Self { given: given.into_iter(), folder: None, total })
    }

    /// How many paths there were at the start.
    pub fn total(&self) -> usize {
        self.total
    }
}

fn kept(found: <Walk as Iterator>::Item) -> Option<PathBuf> {
    match found {
        Ok(path) => is_image(&path).then_some(path),
        Err((path, _)) => Some(path),
    }
}

impl Iterator for Inputs {
    type Item = PathBuf;

    fn next(&mut self) -> Option<PathBuf> {
        loop {
            if let Some(path) = self.folder.as_mut().and_then(|walk| walk.find_map(kept)) {
                return Some(path);
            }
            let path = self.given.next()?;
            self.folder = path.is_dir().then(|| Walk::new(&path, Order::ByPath).ok()).flatten();
            if self.folder.is_none() {
                return Some(path);
            }
        }
    }
}
