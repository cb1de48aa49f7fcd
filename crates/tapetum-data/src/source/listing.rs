//! Finding the image files below a folder, in an order that does not depend on the file system.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::fetch::is_archive;
use crate::pixels::format;
use crate::{Error, Fetcher, ImageFault, Problem, ProblemKind, Result, file};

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
        std::fs::read_dir(folder).map_err(Error::io(folder))?;
        let mut listing = Self::default();
        let walk = WalkDir::new(folder).follow_links(true).min_depth(1).into_iter();
        for entry in walk.filter_entry(|entry| !is_hidden(entry.file_name()) && !leads_back_up(entry)) {
            match entry {
                Ok(entry) if !entry.file_type().is_file() => {}
                Ok(entry) if is_image(entry.path()) => listing.images.push(entry.into_path()),
                Ok(entry) => listing.ignored.push(entry.into_path()),
                Err(error) => listing.problems.extend(inaccessible(error)),
            }
        }
        listing.images.sort_by_cached_key(|path| relative_name(path, folder));
        listing.ignored.sort();
        listing.problems.sort_by(|first, second| first.path.cmp(&second.path));
        Ok(listing)
    }

    /// The images to predict, in the order given: each file as it is, and the images in each folder or archive.
    ///
    /// A file that is named outright is always kept, so that its failure gets a row in the results.
    pub fn inputs(inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let mut all = Self::default();
        for input in inputs {
            let input = input.as_ref();
            if !input.is_dir() && !is_archive(input) {
                all.images.push(input.to_owned());
                continue;
            }
            let listing = Self::folder(Fetcher::default().fetch(input)?)?.require_images(input)?;
            all.images.extend(listing.images);
            all.ignored.extend(listing.ignored);
            all.problems.extend(listing.problems);
        }
        Ok(all)
    }

    pub(super) fn require_images(self, folder: &Path) -> Result<Self> {
        if self.images.is_empty() {
            let message = "no images here; give a folder of JPEG, PNG, WebP, GIF, BMP or TIFF files";
            return Err(Error::data(folder, message));
        }
        Ok(self)
    }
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

fn is_image(path: &Path) -> bool {
    has_image_extension(path)
        || !matches!(format::recognise(&file::head(path)), Err(ImageFault::NotAnImage | ImageFault::Empty))
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || LITTER.iter().any(|litter| name.eq_ignore_ascii_case(litter))
}

/// Whether a link points at a folder that holds it. That folder may lie above the one being listed, where
/// the walk's own check for loops would first take in all its other contents.
fn leads_back_up(entry: &DirEntry) -> bool {
    let resolved = || Some((entry.path().parent()?.canonicalize().ok()?, entry.path().canonicalize().ok()?));
    entry.path_is_symlink()
        && entry.file_type().is_dir()
        && resolved().is_some_and(|(place, target)| place.starts_with(target))
}

fn inaccessible(error: walkdir::Error) -> Option<Problem> {
    let path = error.path().filter(|path| !is_hidden(path.file_name().unwrap_or_default()))?.to_owned();
    // A loop has no I/O error, and nothing is lost by stepping over it.
    let reason = Error::io(&path)(error.into_io_error()?).reason();
    Some(Problem::new(ProblemKind::Unreadable, path.display(), reason))
}
