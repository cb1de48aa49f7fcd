//! EfficientNet (Tan and Le, 2019).

use tapetum_tensor::Tensor;

use super::{BlockPlan, ConvNorm, Trunk, classifier, round_channels};
use crate::models::Regularization;
use crate::nn::{Conv2d, Dropout, GlobalPool, Groups, Linear, Mode, Module, SqueezeExcite};

/// B0's stages: blocks, kernel, stride, expansion and channels.
const STAGES: [(u8, usize, usize, f64, usize); 7] = [
    (1, 3, 1, 1.0, 16),
    (2, 3, 2, 6.0, 24),
    (2, 5, 2, 6.0, 40),
    (3, 3, 2, 6.0, 80),
    (3, 5, 1, 6.0, 112),
    (4, 5, 2, 6.0, 192),
    (1, 3, 1, 6.0, 320),
];

/// How much larger than B0 an EfficientNet is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EfficientNetLayout {
    /// The factor on every number of channels.
    pub widening: f64,
    /// The factor on each stage's number of blocks.
    pub deepening: f64,
}

impl EfficientNetLayout {
    /// EfficientNet-B0.
    pub const B0: Self = Self { widening: 1.0, deepening: 1.0 };

    /// The number of pooled features.
    pub fn features(&self) -> usize {
        round_channels(1280.0 * self.widening)
    }
}

/// An EfficientNet, with PyTorch's even padding.
///
/// Its [groups](Module::groups) are the stem with three stages, the rest of the body, and the classifier.
///
/// ```
/// # use tapetum_nn::models::{EfficientNet, EfficientNetLayout};
/// # use tapetum_nn::nn::Module;
/// assert_eq!(EfficientNet::new(EfficientNetLayout::B0, 3, 1000).parameter_count(), 5_288_548);
/// ```
#[derive(Clone, Debug, Module)]
pub struct EfficientNet {
    #[module(flatten)]
    trunk: Trunk,
    #[module(flatten)]
    widen: ConvNorm,
    dropout: Dropout,
    /// Without one, the output is the pooled features.
    pub classifier: Option<Linear>,
}

impl EfficientNet {
    /// A network with timm's random weights, for images of `channels`.
    #[track_caller]
    pub fn new(layout: EfficientNetLayout, channels: usize, classes: usize) -> Self {
        let body = Self::body(layout, channels);
        Self { classifier: classifier(layout.features(), classes), ..body }
    }

    /// The same without the classifier.
    pub fn body(layout: EfficientNetLayout, channels: usize) -> Self {
        let mut trunk = Trunk::new(channels, round_channels(32.0 * layout.widening), Tensor::silu);
        for (blocks, kernel, stride, expansion, outputs) in STAGES {
            let plan =
                BlockPlan { kernel, stride, expansion, outputs, activation: Tensor::silu, gate: Some(gate) };
            let blocks = (f64::from(blocks) * layout.deepening).ceil() as usize;
            trunk.push(std::iter::repeat_n(plan, blocks), layout.widening);
        }
        let widen = ConvNorm::new(
            ["conv_head", "bn2"],
            Conv2d::new(trunk.outputs, layout.features(), 1),
            Tensor::silu,
        );
        Self { trunk, widen, dropout: Dropout::new(0.0), classifier: None }
    }

    /// Sets its dropout and stochastic depth.
    pub fn regularize(mut self, rates: Regularization) -> Self {
        self.trunk.regularize(rates, 0);
        Self { dropout: Dropout::new(rates.dropout), ..self }
    }

    /// What is pooled: `[batch, features, height / 32, width / 32]`.
    #[track_caller]
    pub fn feature_map(&self, images: &Tensor, mode: Mode) -> Tensor {
        self.widen.forward(&self.trunk.forward(images, mode), mode)
    }
}

fn gate(inputs: usize, inside: usize) -> SqueezeExcite {
    SqueezeExcite { activation: Tensor::silu, ..SqueezeExcite::new(inside, inputs / 4) }
}

impl Module for EfficientNet {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        let features = GlobalPool.forward(&self.feature_map(input, mode), mode);
        self.classifier.forward(&self.dropout.forward(&features, mode), mode)
    }

    fn groups(&self) -> Groups {
        Trunk::groups(&self.classifier)
    }
}
