//! What the loaders of one data set share.

use std::borrow::Cow;
use std::sync::Arc;

use super::store::{Store, View};
use crate::error::require;
use crate::pixels::Then;
use crate::split::Groups;
use crate::{Augment, Classes, Image, Random, Result, Targets, Transform};

pub(crate) struct Corpus {
    pub store: Store,
    pub classes: Classes,
    pub is_multi_label: bool,
    /// The class numbers of each item.
    pub labels: Vec<Vec<u32>>,
    pub hashes: Vec<u64>,
    /// The items that any further split must keep together.
    pub groups: Groups,
    pub augment: Augment,
    pub transforms: Vec<Arc<dyn Transform>>,
}

impl Corpus {
    /// An item as validation sees it.
    pub fn plain(&self, index: usize) -> Result<Cow<'_, Image>> {
        Ok(self.store.image(index, View::Plain)?.then(|image| self.store.preprocess.apply(image)))
    }

    /// An item as training sees it.
    pub fn augmented(&self, index: usize, random: &mut Random) -> Result<Cow<'_, Image>> {
        let preprocess = &self.store.preprocess;
        let source = match self.augment.view() {
            View::Plain => self.plain(index)?,
            View::Roomy => self.store.image(index, View::Roomy)?,
        };
        let mut image = self.augment.render(source, preprocess, random);
        for transform in &self.transforms {
            transform.apply(image.to_mut(), random);
            require((image.size(), image.channels()) == (preprocess.size, preprocess.channels), || {
                format!(
                    "a transform turned {} into {image:?}; it must keep size and channels",
                    self.store.items[index]
                )
            })?;
        }
        Ok(image)
    }

    pub fn targets(&self, indices: &[usize]) -> Targets {
        if !self.is_multi_label {
            return Targets::Single(indices.iter().map(|&index| self.labels[index][0]).collect());
        }
        let mut marks = vec![0; indices.len() * self.classes.len()];
        for (row, &index) in marks.chunks_exact_mut(self.classes.len()).zip(indices) {
            self.labels[index].iter().for_each(|&class| row[class as usize] = 1);
        }
        Targets::Multiple(marks)
    }
}
