//! Finding the image files below a folder, in an order that does not depend on the file system.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::walk::{Order, Walk};
use crate::pixels::format;
use crate::{Error, ImageFault, Problem, ProblemKind, Result, file};

/// Files with these extensions are meant as images, so one that is not is reported instead of ignored.
const IMAGE_EXTENSIONS: &[&str] = &[
    "jpg", "jpeg", "jpe", "jfif", "png", "webp", "gif", "bmp", "tif", "tiff", "ppm", "pgm", "pbm", "pnm",
    "heic", "heif", "avif", "jxl", "jp2", "dcm",
];

/// What operating systems and network drives leave in folders, besides names that start with a dot.
const LITTER: &[&str] = &["__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "__pycache__"];

/// The files below a folder, sorted by path.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// Files that are images by their extension or their content.
    pub images: Vec<PathBuf>,
    /// Other files, hidden ones aside.
    pub ignored: Vec<PathBuf>,
    /// Broken links, and folders that could not be entered.
    pub problems: Vec<Problem>,
}

impl Listing {
    /// Lists `folder` and everything below it. Follows links, except those that lead back up.
    pub fn folder(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let mut listing = Self::default();
        for found in Walk::new(folder, Order::Any).map_err(Error::io(folder))? {
            match found {
                Ok(path) if is_image(&path) => listing.images.push(path),
                Ok(path) => listing.ignored.push(path),
                Err((path, cause)) => {
                    let reason = Error::io(&path)(cause).reason();
                    listing.problems.push(Problem::new(ProblemKind::Unreadable, path.display(), reason));
                }
            }
        }
        listing.images.sort_by_cached_key(|path| relative_name(path, folder));
        listing.ignored.sort();
        listing.problems.sort_by(|first, second| first.path.cmp(&second.path));
        Ok(listing)
    }

    pub(super) fn require_images(self, folder: &Path) -> Result<Self> {
        if self.images.is_empty() { Err(no_images(folder)) } else { Ok(self) }
    }
}

pub(super) fn no_images(folder: &Path) -> Error {
    Error::data(folder, "no images here; give a folder of JPEG, PNG, WebP, GIF, BMP or TIFF files")
}

/// The visible files and folders directly in `folder`, sorted.
pub(super) fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(folder).map_err(Error::io(folder))? {
        let entry = entry.map_err(Error::io(folder))?;
        if !is_hidden(&entry.file_name()) {
            paths.push(entry.path());
        }
    }
    paths.sort_by(|first, second| first.as_os_str().cmp(second.as_os_str()));
    Ok(paths)
}

/// `path` below `folder`, with forward slashes on every system.
pub(super) fn relative_name(path: &Path, folder: &Path) -> String {
    let name = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
    name.replace(std::path::MAIN_SEPARATOR, "/")
}

pub(super) fn has_image_extension(path: &Path) -> bool {
    file::has_extension(path, IMAGE_EXTENSIONS)
}

pub(super) fn is_image(path: &Path) -> bool {
    has_image_extension(path)
        || !matches!(format::recognise(&file::head(path)), Err(ImageFault::NotAnImage | ImageFault::Empty))
}

pub(super) fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || LITTER.iter().any(|litter| name.eq_ignore_ascii_case(litter))
}
