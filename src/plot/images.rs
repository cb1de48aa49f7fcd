//! Pictures of a data set, and of a model's mistakes on it.

use super::{Figure, grid};
use crate::data::Loader;
use crate::error::require;
use crate::{Interpretation, Result};

/// The item at `index` as validation sees it, above its labels.
pub fn item(loader: &Loader, index: usize) -> Result<Figure> {
    Ok(grid([(loader.image(index)?, list(loader.item(index).labels()))]))
}

/// Up to `count` images of a loader's first batch, as the model sees them, above their labels.
pub fn batch(loader: &Loader, count: usize) -> Result<Figure> {
    batch_with_names(loader, count, loader.classes())
}

/// Like [`batch`], with a name of your own for each class, in the order of the classes.
pub fn batch_with_names(loader: &Loader, count: usize, names: &[impl AsRef<str>]) -> Result<Figure> {
    require(names.len() == loader.classes().len(), || {
        format!(
            "there are {} names for the classes {:?}; give one for each",
            names.len(),
            loader.classes().names()
        )
    })?;
    let batch = loader.one_batch()?;
    let caption = |&index: &usize| {
        list(&Vec::from_iter(loader.labels(index).iter().map(|&class| &names[class as usize])))
    };
    Ok(grid(batch.images().zip(batch.indices.iter().map(caption)).take(count)))
}

impl Interpretation {
    /// The images of the `count` worst [mistakes](Self::mistakes), each with both answers and its loss.
    pub fn plot_mistakes(&self, count: usize) -> Result<Figure> {
        let mut pictures = Vec::new();
        for mistake in self.mistakes().iter().take(count) {
            let (actual, predicted) = (list(&mistake.actual), list(&mistake.predicted));
            let caption = format!("{actual}\ntaken for {predicted}\nloss {:.2}", mistake.loss);
            pictures.push((self.loader().image(mistake.index)?, caption));
        }
        Ok(grid(pictures))
    }
}

/// Some class names as a caption.
pub(crate) fn list(names: &[impl AsRef<str>]) -> String {
    if names.is_empty() {
        "no class".to_owned()
    } else {
        Vec::from_iter(names.iter().map(AsRef::as_ref)).join(", ")
    }
}
