//! Each item's pixels, decoded once and shrunk to what its use needs.

use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64;

use super::cache::Cache;
use crate::pixels::Then;
use crate::pixels::decode::{Decoded, Decoder};
use crate::source::Origin;
use crate::{CacheBudget, Image, Item, Preprocess, Resize, Result, Size, file};

/// An image less than this much larger than needed is kept as it is: shrinking it would blur it and save little.
const SLACK: f32 = 1.15;

/// What an image is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum View {
    /// For [`Preprocess::apply`], which gives the same result from this as from the original.
    Plain,
    /// For augmentation to take windows from: the whole image, with detail to spare.
    Roomy,
}

/// An item as it comes from its origin.
pub(crate) struct Original<'a> {
    pub decoded: Decoded<'a>,
    /// The file's bytes, if there is a file.
    bytes: Option<Vec<u8>>,
}

impl<'a> Original<'a> {
    pub fn read(item: &'a Item, decoder: &Decoder) -> Result<Self> {
        let image = match &item.origin {
            Origin::File(path) => {
                let bytes = file::read(path)?;
                let decoded = decoder.decode(&bytes).map_err(|fault| fault.named(item))?;
                return Ok(Self { decoded, bytes: Some(bytes) });
            }
            Origin::Memory(image) => Cow::Borrowed(image),
            Origin::Dataset(dataset, index) => Cow::Owned(dataset.image(*index)?),
        };
        Ok(Self { decoded: Decoded::whole(image), bytes: None })
    }

    pub fn hash(&self) -> u64 {
        xxh3_64(self.bytes.as_deref().unwrap_or(self.decoded.image.pixels()))
    }
}

pub(crate) struct Store {
    pub items: Vec<Item>,
    pub preprocess: Preprocess,
    /// Pixels per axis in the roomy view for each pixel of the model's input.
    oversampling: f32,
    pub cache: Cache,
}

impl Store {
    pub fn new(items: Vec<Item>, preprocess: Preprocess, oversampling: f32, budget: CacheBudget) -> Self {
        Self { cache: Cache::new(2 * items.len(), budget), items, preprocess, oversampling }
    }

    pub fn image(&self, index: usize, view: View) -> Result<Cow<'_, Image>> {
        match self.cache.get(slot(index, view)) {
            Some(image) => Ok(image),
            None => Ok(self.keep(index, view, self.read(index, view)?.decoded)),
        }
    }

    /// Nearly the plain view, from whichever view spares decoding the item again.
    pub fn glimpse(&self, index: usize) -> Result<Cow<'_, Image>> {
        let cached =
            [View::Plain, View::Roomy].into_iter().find_map(|view| self.cache.get(slot(index, view)));
        let image = cached.map_or_else(|| self.image(index, View::Plain), Ok)?;
        Ok(image.then(|image| self.preprocess.apply(image)))
    }

    /// Decodes an item at the scale that `view` needs.
    pub fn read(&self, index: usize, view: View) -> Result<Original<'_>> {
        let oversampling = if view == View::Roomy { self.oversampling } else { 1.0 };
        Original::read(&self.items[index], &self.preprocess.decoder(oversampling))
    }

    /// Turns the result of [`Store::read`] into `view`, and caches that.
    pub fn keep<'a>(&self, index: usize, view: View, decoded: Decoded<'a>) -> Cow<'a, Image> {
        let is_small = decoded.reduction == 1 && decoded.size.area() <= self.preprocess.size.area();
        let image = match view {
            // Enlarging is quick, and its result would only crowd the cache.
            View::Plain if is_small => decoded.image,
            View::Plain => self.preprocess.finish(decoded),
            View::Roomy => self.roomy(decoded.image),
        };
        // A borrowed image is in memory already.
        if let Cow::Owned(image) = &image {
            self.cache.put(slot(index, view), image);
        }
        image
    }

    fn roomy<'a>(&self, image: Cow<'a, Image>) -> Cow<'a, Image> {
        let Preprocess { size, resize, channels, background } = self.preprocess;
        let needed = match resize {
            Resize::Squish => size.scaled(self.oversampling),
            Resize::Crop | Resize::Pad => {
                image.size().scaled(self.oversampling / self.preprocess.reduction(image.size()))
            }
        };
        let is_near = image.size().capped(needed.scaled(SLACK)) == image.size();
        let shrunk = if is_near { image.size() } else { image.size().capped(needed) };
        let image = image.then(|image| image.resize(shrunk)).then(|image| image.to_channels(channels));
        if resize != Resize::Pad {
            return image;
        }
        let canvas = size.scaled(self.preprocess.reduction(shrunk));
        let canvas = Size::new(canvas.width.max(shrunk.width), canvas.height.max(shrunk.height));
        image.then(|image| image.pad(canvas, background))
    }
}

fn slot(index: usize, view: View) -> usize {
    2 * index + view as usize
}
