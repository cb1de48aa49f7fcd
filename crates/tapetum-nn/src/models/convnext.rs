//! ConvNeXt (Liu et al., 2022), as timm builds and names it.

use tapetum_tensor::{Tensor, Window};

use super::Regularization;
use crate::nn::{
    Conv2d, DropPath, Dropout, GlobalPool, Groups, Init, LayerNorm, Linear, Mlp, Mode, Module, Parameter,
};

const PATCH: usize = 4;
const KERNEL: usize = 7;

/// The number and width of a ConvNeXt's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConvNeXtLayout {
    /// The number of blocks in each stage.
    pub depths: [usize; 4],
    /// The channels of each stage.
    pub widths: [usize; 4],
    /// Whether the perceptrons' weights have the shape of 1×1 convolutions: timm's `conv_mlp`. The function
    /// is the same.
    pub convolution_weights: bool,
}

impl ConvNeXtLayout {
    /// ConvNeXt-T.
    pub const TINY: Self = Self::doubling(96, [3, 3, 9, 3]);

    /// The side of the square of pixels that becomes one position of the last stage.
    pub(super) const STRIDE: usize = 8 * PATCH;

    /// Each stage is twice as wide as the one before.
    pub const fn doubling(width: usize, depths: [usize; 4]) -> Self {
        Self { depths, widths: [width, 2 * width, 4 * width, 8 * width], convolution_weights: false }
    }

    /// The number of pooled features.
    pub fn features(&self) -> usize {
        self.widths[3]
    }

    fn stage(&self, stage: usize) -> Stage {
        let width = self.widths[stage];
        let block = |_| {
            let mlp = Mlp::new(width, 4 * width).over_channels();
            Block {
                gamma: Parameter::bias(Tensor::full(&[width], 1e-6)),
                conv_dw: convolution(width, width, Window::new(KERNEL).padding(KERNEL / 2), width),
                norm: norm(width).over_channels(),
                mlp: if self.convolution_weights { mlp.with_kernels() } else { mlp },
                drop_path: DropPath::default(),
            }
        };
        let halve =
            |inputs| (norm(inputs).over_channels(), convolution(inputs, width, Window::new(2).stride(2), 1));
        Stage {
            downsample: stage.checked_sub(1).map(|before| halve(self.widths[before])),
            blocks: (0..self.depths[stage]).map(block).collect(),
        }
    }
}

fn convolution(inputs: usize, outputs: usize, window: Window, groups: usize) -> Conv2d {
    Conv2d::with_window(inputs, outputs, window, groups)
        .init(Init::TRANSFORMER)
        .init_bias(Init::Constant(0.0))
}

fn norm(features: usize) -> LayerNorm {
    LayerNorm::new(features).epsilon(1e-6)
}

/// A ConvNeXt, for images of 32 px or more a side.
///
/// Its [groups](Module::groups) are the stem with two stages, the rest of the body, and the classifier.
///
/// ```
/// # use tapetum_nn::models::{ConvNeXt, ConvNeXtLayout};
/// # use tapetum_nn::nn::Module;
/// assert_eq!(ConvNeXt::new(ConvNeXtLayout::TINY, 3, 1000).parameter_count(), 28_589_128);
/// ```
#[derive(Clone, Debug, Module)]
pub struct ConvNeXt {
    stem: (Conv2d, LayerNorm),
    stages: Vec<Stage>,
    #[module(rename = "head.norm")]
    norm: LayerNorm,
    dropout: Dropout,
    /// Without one, the output is the pooled and normalised features.
    #[module(rename = "head.fc")]
    pub classifier: Option<Linear>,
}

impl ConvNeXt {
    /// A network with timm's random weights, for images of `channels`.
    #[track_caller]
    pub fn new(layout: ConvNeXtLayout, channels: usize, classes: usize) -> Self {
        let body = Self::body(layout, channels);
        Self { classifier: Some(Linear::transformer(layout.features(), classes)), ..body }
    }

    /// The same without the classifier.
    #[track_caller]
    pub fn body(layout: ConvNeXtLayout, channels: usize) -> Self {
        let width = layout.widths[0];
        Self {
            stem: (
                convolution(channels, width, Window::new(PATCH).stride(PATCH), 1),
                norm(width).over_channels(),
            ),
            stages: (0..4).map(|stage| layout.stage(stage)).collect(),
            norm: norm(layout.features()),
            dropout: Dropout::new(0.0),
            classifier: None,
        }
    }

    /// Sets its dropout and stochastic depth.
    pub fn regularize(mut self, rates: Regularization) -> Self {
        let blocks = Vec::from_iter(self.stages.iter_mut().flat_map(|stage| &mut stage.blocks));
        rates.drop_paths(blocks.len()).zip(blocks).for_each(|(layer, block)| block.drop_path = layer);
        Self { dropout: Dropout::new(rates.dropout), ..self }
    }

    /// What the last stage gives: `[batch, features, height / 32, width / 32]`.
    #[track_caller]
    pub fn feature_map(&self, images: &Tensor, mode: Mode) -> Tensor {
        self.stages.forward(&self.stem.forward(images, mode), mode)
    }
}

impl Module for ConvNeXt {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        let features = self.norm.forward(&GlobalPool.forward(&self.feature_map(input, mode), mode), mode);
        self.classifier.forward(&self.dropout.forward(&features, mode), mode)
    }

    fn groups(&self) -> Groups {
        Groups::split_before(["stages.2"].into_iter().chain(self.classifier.as_ref().map(|_| "head.fc")))
    }
}

#[derive(Clone, Debug, Module)]
struct Stage {
    downsample: Option<(LayerNorm, Conv2d)>,
    blocks: Vec<Block>,
}

impl Module for Stage {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        self.blocks.forward(&self.downsample.forward(input, mode), mode)
    }
}

#[derive(Clone, Debug, Module)]
struct Block {
    /// The scale of each channel of the branch.
    gamma: Parameter,
    conv_dw: Conv2d,
    norm: LayerNorm,
    mlp: Mlp,
    drop_path: DropPath,
}

impl Module for Block {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        let mixed = self.norm.forward(&self.conv_dw.forward(input, mode), mode);
        let change = self.mlp.forward(&mixed, mode) * input.per_channel(&self.gamma);
        self.drop_path.forward(&change, mode) + input
    }
}
