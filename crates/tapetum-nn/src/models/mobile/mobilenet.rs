//! MobileNetV3 (Howard et al., 2019).

use tapetum_tensor::Tensor;

use super::block::initialized;
use super::{Activation, BlockPlan, ConvNorm, Trunk, classifier, round_channels};
use crate::models::Regularization;
use crate::nn::{Conv2d, Dropout, Groups, Linear, Mode, Module, SqueezeExcite};

/// Kernel, stride, channels, activation, whether the blocks have gates, and each block's expansion.
type Stage = (usize, usize, usize, Activation, bool, &'static [f64]);

const LARGE: &[Stage] = &[
    (3, 1, 16, Tensor::relu, false, &[1.0]),
    (3, 2, 24, Tensor::relu, false, &[4.0, 3.0]),
    (5, 2, 40, Tensor::relu, true, &[3.0; 3]),
    (3, 2, 80, Tensor::hard_swish, false, &[6.0, 2.5, 2.3, 2.3]),
    (3, 1, 112, Tensor::hard_swish, true, &[6.0; 2]),
    (5, 2, 160, Tensor::hard_swish, true, &[6.0; 3]),
];

const SMALL: &[Stage] = &[
    (3, 2, 16, Tensor::relu, true, &[1.0]),
    (3, 2, 24, Tensor::relu, false, &[4.5, 3.67]),
    (5, 2, 40, Tensor::hard_swish, true, &[4.0, 6.0, 6.0]),
    (5, 1, 48, Tensor::hard_swish, true, &[3.0; 2]),
    (5, 2, 96, Tensor::hard_swish, true, &[6.0; 3]),
];

/// Which MobileNetV3, and how wide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MobileNetV3Layout {
    /// Whether it has the large network's 15 blocks, and not the small one's 11.
    pub large: bool,
    /// The factor on the blocks' channels.
    pub widening: f64,
}

impl MobileNetV3Layout {
    /// MobileNetV3-Large.
    pub const LARGE: Self = Self { large: true, widening: 1.0 };
    /// MobileNetV3-Small.
    pub const SMALL: Self = Self { large: false, widening: 1.0 };

    /// The number of features that the classifier takes.
    pub fn features(&self) -> usize {
        if self.large { 1280 } else { 1024 }
    }
}

/// A MobileNetV3, with PyTorch's even padding.
///
/// Its [groups](Module::groups) are the stem with three stages, the rest of the body, and the classifier.
///
/// ```
/// # use tapetum_nn::models::{MobileNetV3, MobileNetV3Layout};
/// # use tapetum_nn::nn::Module;
/// assert_eq!(MobileNetV3::new(MobileNetV3Layout::LARGE, 3, 1000).parameter_count(), 5_483_032);
/// ```
#[derive(Clone, Debug, Module)]
pub struct MobileNetV3 {
    #[module(flatten)]
    trunk: Trunk,
    #[module(flatten)]
    widen: ConvNorm,
    /// Runs after the pool.
    conv_head: Conv2d,
    dropout: Dropout,
    /// Without one, the output is the features that it would take.
    pub classifier: Option<Linear>,
}

impl MobileNetV3 {
    /// A network with timm's random weights, for images of `channels`.
    #[track_caller]
    pub fn new(layout: MobileNetV3Layout, channels: usize, classes: usize) -> Self {
        let body = Self::body(layout, channels);
        Self { classifier: classifier(layout.features(), classes), ..body }
    }

    /// The same without the classifier.
    pub fn body(layout: MobileNetV3Layout, channels: usize) -> Self {
        let MobileNetV3Layout { large, widening } = layout;
        let (stages, last) = if large { (LARGE, 960.0) } else { (SMALL, 576.0) };
        // The narrowest networks keep the whole stem.
        let stem = if widening < 0.75 { 16 } else { round_channels(16.0 * widening) };
        let mut trunk = Trunk::new(channels, stem, Tensor::hard_swish);
        for &(kernel, stride, outputs, activation, gated, expansions) in stages {
            let gate = gated.then_some(gate as _);
            let plan = |&expansion| BlockPlan { kernel, stride, expansion, outputs, activation, gate };
            trunk.push(expansions.iter().map(plan), widening);
        }
        // timm counts this layer as one more stage.
        let [convolution, norm] = ["conv", "bn1"].map(|name| format!("blocks.{}.0.{name}", stages.len()));
        let widen = Conv2d::new(trunk.outputs, round_channels(last * widening), 1);
        let widen = ConvNorm::new([&convolution, &norm], widen, Tensor::hard_swish);
        let conv_head = initialized(Conv2d::new(widen.outputs(), layout.features(), 1));
        Self { trunk, widen, conv_head, dropout: Dropout::new(0.0), classifier: None }
    }

    /// Sets its dropout and stochastic depth.
    pub fn regularize(mut self, rates: Regularization) -> Self {
        self.trunk.regularize(rates, 1);
        Self { dropout: Dropout::new(rates.dropout), ..self }
    }

    /// What is pooled, at a thirty-second of the image's size. One more layer makes the features of it.
    #[track_caller]
    pub fn feature_map(&self, images: &Tensor, mode: Mode) -> Tensor {
        self.widen.forward(&self.trunk.forward(images, mode), mode)
    }
}

fn gate(_: usize, inside: usize) -> SqueezeExcite {
    SqueezeExcite {
        gate: Tensor::hard_sigmoid,
        ..SqueezeExcite::new(inside, round_channels(inside as f64 / 4.0))
    }
}

impl Module for MobileNetV3 {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        let pooled = self.feature_map(input, mode).mean_keep(&[2, 3]);
        let features = self.conv_head.forward(&pooled, mode).hard_swish().flatten(1);
        self.classifier.forward(&self.dropout.forward(&features, mode), mode)
    }

    fn groups(&self) -> Groups {
        Trunk::groups(&self.classifier)
    }
}
