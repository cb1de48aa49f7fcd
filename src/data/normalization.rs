//! From pixels to the numbers that a model takes.

use serde::{Deserialize, Serialize};

use super::{Loader, device_workers};
use crate::models::Pretrained;
use crate::{Result, Tensor};

/// What is done to each channel of pixels that have been scaled to run from 0 to 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Normalization {
    /// This is subtracted.
    pub mean: Vec<f32>,
    /// The result is divided by this.
    pub deviation: Vec<f32>,
}

impl Normalization {
    /// ImageNet's statistics, which torchvision's weights expect.
    pub fn imagenet() -> Self {
        Self { mean: vec![0.485, 0.456, 0.406], deviation: vec![0.229, 0.224, 0.225] }
    }

    /// The exact statistics of a set, taken in one pass.
    pub fn of(loader: &Loader) -> Result<Self> {
        let statistics = loader.with_workers(device_workers()).statistics()?;
        // A channel that never varies becomes zero, whatever else it is divided by.
        let deviation = statistics.deviation.iter().map(|&value| if value > 0.0 { value } else { 1.0 });
        Ok(Self { mean: statistics.mean, deviation: deviation.collect() })
    }

    /// Turns `[images, height, width, channels]` bytes into `[images, channels, height, width]` floats.
    #[track_caller]
    pub fn apply(&self, pixels: &Tensor) -> Tensor {
        let per_channel = |values: Vec<f32>| Tensor::new(&values, &[values.len(), 1, 1]);
        let mean = per_channel(self.mean.iter().map(|mean| 255.0 * mean).collect());
        let scale = per_channel(self.deviation.iter().map(|deviation| 1.0 / (255.0 * deviation)).collect());
        (pixels.permute(&[0, 3, 1, 2]) - mean) * scale
    }
}

/// What the weights were trained with.
impl From<&Pretrained> for Normalization {
    fn from(pretrained: &Pretrained) -> Self {
        Self { mean: pretrained.mean.clone(), deviation: pretrained.deviation.clone() }
    }
}
