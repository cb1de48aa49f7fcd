//! What a loader yields.

use crate::{Channels, Image, Size};

/// The right answers for some images.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Targets {
    /// One class number for each image.
    Single(Vec<u32>),
    /// `[images, classes]`, with 1 where an image has a class and 0 elsewhere.
    Multiple(Vec<u8>),
}

/// Images of one size, with their labels.
#[derive(Clone, PartialEq, Eq)]
pub struct Batch {
    /// The pixels, laid out as `shape`.
    pub pixels: Vec<u8>,
    /// `[images, height, width, channels]`.
    pub shape: [usize; 4],
    /// The labels.
    pub targets: Targets,
    /// Which item each image is, for [`Loader::item`](crate::Loader::item).
    pub indices: Vec<usize>,
}

impl Batch {
    /// The number of images.
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// Whether there are no images. A loader never yields such a batch.
    pub fn is_empty(&self) -> bool {
        self.indices.is_empty()
    }

    /// A copy of each image.
    pub fn images(&self) -> impl Iterator<Item = Image> {
        let [_, height, width, count] = self.shape;
        let channels = if count == 1 { Channels::Grey } else { Channels::Rgb };
        let images = self.pixels.chunks_exact(height * width * count);
        images.map(move |pixels| Image::new(Size::new(width, height), channels, pixels.to_vec()))
    }
}

impl std::fmt::Debug for Batch {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Batch({:?}, {:?}, items {:?})", self.shape, self.targets, self.indices)
    }
}
