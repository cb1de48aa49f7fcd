//! Grad-CAM (Selvaraju et al., 2017): where in an image a model found its evidence for a class.

use std::borrow::Cow;

use super::feature_map::FeatureMap;
use crate::data::{Channels, Image, Size};
use crate::error::require;
use crate::graph::Operation;
use crate::{Classifier, DataType, Error, Result, Tensor};

/// From no evidence to the most. Brightness rises throughout, so the order holds with colour blindness.
const RAMP: [[f32; 3]; 5] = [
    [12.0, 8.0, 48.0],
    [96.0, 20.0, 112.0],
    [204.0, 58.0, 76.0],
    [250.0, 146.0, 16.0],
    [252.0, 240.0, 110.0],
];

/// The ramp's share of an overlay's pixel.
const OPACITY: f32 = 0.55;

/// How much each part of an image speaks for a class.
///
/// ```no_run
/// use tapetum::{Classifier, data::Image};
///
/// let classifier = Classifier::load("run")?;
/// classifier.heat_map(&Image::open("photo.jpg")?)?.overlay().save_png("why.png")?;
/// # Ok::<(), tapetum::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct HeatMap {
    /// The image as the model saw it, which is the area that the grid covers.
    pub image: Image,
    /// The number of the class.
    pub class: usize,
    /// The places across and down: 7×7 for a ResNet at 224 px.
    pub grid: Size,
    /// The evidence at each place, row by row, as a share of the strongest. All are 0 if no place has any.
    pub values: Vec<f32>,
}

impl HeatMap {
    /// The image in grey, tinted from dark blue where there is no evidence to yellow where there is most.
    pub fn overlay(&self) -> Image {
        let levels = self.values.iter().map(|value| (255.0 * value).round() as u8).collect();
        let levels = Image::from_pixels(self.grid, Channels::Grey, levels).expect("each place has a value");
        let mut overlay = self.image.to_channels(Channels::Grey).to_channels(Channels::Rgb).into_owned();
        for (pixel, &level) in
            overlay.pixels_mut().chunks_mut(3).zip(levels.resize(self.image.size()).pixels())
        {
            let along = f32::from(level) / 255.0 * (RAMP.len() - 1) as f32;
            let step = (along as usize).min(RAMP.len() - 2);
            for ((byte, from), to) in pixel.iter_mut().zip(RAMP[step]).zip(RAMP[step + 1]) {
                let tint = from + (along - step as f32) * (to - from);
                *byte = (OPACITY * tint + (1.0 - OPACITY) * f32::from(*byte)).round() as u8;
            }
        }
        overlay
    }
}

impl Classifier {
    /// The Grad-CAM of the likeliest class, for an image of any size.
    ///
    /// It weighs the model's last grid of features or, in a vision transformer, the patches that enter the last
    /// attention. These are found in the stored graph, so a module of your own needs no hooks.
    ///
    /// # Errors
    /// If the model [has no such grid](Self::has_heat_maps), or within [`no_grad`](crate::no_grad).
    pub fn heat_map(&self, image: &Image) -> Result<HeatMap> {
        Ok(self.heat_maps(std::slice::from_ref(image), None)?.swap_remove(0))
    }

    /// The [heat maps](Self::heat_map) of some images, as one batch. `classes` holds the number of a class for
    /// each image; by default it is the likeliest.
    pub fn heat_maps(&self, images: &[Image], classes: Option<&[usize]>) -> Result<Vec<HeatMap>> {
        let count = self.classes().len();
        let fits =
            |classes: &[usize]| classes.len() == images.len() && classes.iter().all(|&class| class < count);
        require(classes.is_none_or(fits), || {
            format!("the classes do not fit {} images; give a number under {count} for each", images.len())
        })?;
        if images.is_empty() {
            return Ok(Vec::new());
        }
        let preprocess = &self.description().preprocess;
        let images: Vec<Cow<Image>> = images.iter().map(|image| preprocess.apply(image)).collect();
        let pixels = Vec::from_iter(images.iter().map(|image| image.pixels())).concat();
        let batch = Tensor::from_bytes(&pixels, &preprocess.batch_shape(images.len()));

        let (grid, classes, evidence) = self.record_evidence(&batch, classes)?;
        Tensor::evaluate([&classes, &evidence])?;
        let (classes, evidence) = (classes.to_integers()?, evidence.to_vec()?);
        if !evidence.iter().all(|value| value.is_finite()) {
            return Err(Error::NotFinite("outputs"));
        }
        let heat_map = |((image, class), evidence): ((Cow<Image>, i64), &[f32])| {
            let strongest = evidence.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
            let values = evidence.iter().map(|value| value / strongest).collect();
            HeatMap { image: image.into_owned(), class: class as usize, grid, values }
        };
        Ok(images.into_iter().zip(classes).zip(evidence.chunks(grid.area())).map(heat_map).collect())
    }

    /// Whether the model has a grid of features, as any has whose convolutions leave more than one place.
    pub fn has_heat_maps(&self) -> bool {
        let batch = Tensor::placeholder(&self.description().preprocess.batch_shape(1), DataType::Byte);
        self.model().graph_for(&batch).is_ok_and(|trace| FeatureMap::find(&trace, &batch).is_some())
    }

    /// The grid, each image's class, and `[images, places]` evidence. Nothing else outlives the call, so the plan
    /// keeps nothing else.
    fn record_evidence(&self, batch: &Tensor, classes: Option<&[usize]>) -> Result<(Size, Tensor, Tensor)> {
        let refusal = |message: &str| Error::Setting(message.into());
        let trace = self.model().graph_for(batch)?;
        let map = FeatureMap::find(&trace, batch).ok_or_else(|| {
            refusal("the model has no grid of features to draw a heat map of; use one with convolutions")
        })?;
        let mut features = None;
        let tap = |position: usize, value: Tensor| match position {
            _ if position == map.position => features.insert(value.requires_gradient()).clone(),
            _ if matches!(trace.graph.nodes[position].operation, Operation::Input(_)) => value.detach(),
            _ => value,
        };
        let logits = trace.replay_with(tap)?.swap_remove(0);
        let features = features.expect("the map is a node of the trace");
        let classes = match classes {
            Some(classes) => Tensor::from_integers(classes, &[classes.len()]),
            None => logits.detach().argmax(1),
        };
        let gradients = (&logits * classes.one_hot(logits.size(1)).float()).sum().backward();
        let gradient = (gradients.get(&features))
            .ok_or_else(|| refusal("a heat map needs gradients; ask for it outside `no_grad`"))?;
        let weights = map.places(gradient).mean_keep(&[1]);
        Ok((map.grid, classes, (map.places(&features.detach()) * weights).sum_keep(&[2]).relu()))
    }
}
