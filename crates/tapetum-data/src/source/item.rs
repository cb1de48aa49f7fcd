//! One labelled image, wherever its pixels are.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::table::same_column;
use crate::{Image, Result};

/// The part that an image plays in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Set {
    /// Learned from.
    Train,
    /// Scored after each epoch.
    Valid,
    /// Scored once, at the end.
    Test,
}

impl Set {
    /// The set that a folder's name or a table's cell stands for.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "train" | "training" => Some(Self::Train),
            "valid" | "val" | "validation" => Some(Self::Valid),
            "test" | "testing" => Some(Self::Test),
            _ => None,
        }
    }
}

impl fmt::Display for Set {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Train => "training",
            Self::Valid => "validation",
            Self::Test => "test",
        })
    }
}

/// The user's own store of labelled images, for [`Source::dataset`](crate::Source::dataset).
pub trait Dataset: Send + Sync {
    /// The number of images.
    fn len(&self) -> usize;

    /// Image number `index`, at any size. It must be the same each time, since it may be cached.
    fn image(&self, index: usize) -> Result<Image>;

    /// The class name of image number `index`.
    fn label(&self, index: usize) -> String;

    /// A name for messages and results. A random split depends on it.
    fn name(&self, index: usize) -> String {
        index.to_string()
    }

    /// Whether there are no images.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

#[derive(Clone)]
pub(crate) enum Origin {
    File(PathBuf),
    Memory(Image),
    Dataset(Arc<dyn Dataset>, usize),
}

/// A table row's cells, under the table's header.
#[derive(Clone)]
pub(super) struct Cells {
    pub header: Arc<[String]>,
    pub values: Vec<String>,
}

/// One image and its labels. Displays as its path, or as its name if it has no file.
#[derive(Clone)]
pub struct Item {
    pub(crate) name: String,
    pub(crate) origin: Origin,
    pub(crate) labels: Vec<String>,
    pub(crate) set: Option<Set>,
    pub(super) cells: Option<Box<Cells>>,
}

impl Item {
    pub(super) fn new(name: String, origin: Origin, labels: Vec<String>) -> Self {
        Self { name, origin, labels, set: None, cells: None }
    }

    /// A name that is the same on every machine: the path below the data's folder, with forward slashes,
    /// or a number.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The image's file, if it has one.
    pub fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File(path) => Some(path),
            _ => None,
        }
    }

    /// The class names: exactly one, unless the data is multi-label.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// The set that the data itself puts this image in, by its folder or its `is_valid` cell.
    pub fn given_set(&self) -> Option<Set> {
        self.set
    }

    /// The text under `column`, in any letter case, if the item is a table's row.
    pub fn cell(&self, column: &str) -> Option<&str> {
        let cells = self.cells.as_ref()?;
        let position = cells.header.iter().position(|name| same_column(name, column))?;
        Some(cells.values.get(position).map_or("", String::as_str))
    }

    /// Reads the image at full size.
    pub fn open(&self) -> Result<Image> {
        match &self.origin {
            Origin::File(path) => Image::open(path),
            Origin::Memory(image) => Ok(image.clone()),
            Origin::Dataset(dataset, index) => dataset.image(*index),
        }
    }
}

impl fmt::Display for Item {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            Some(path) => path.display().fmt(formatter),
            None => self.name.fmt(formatter),
        }
    }
}

impl fmt::Debug for Item {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Item({:?}, {:?})", self.name, self.labels)
    }
}
