//! ResNet (He et al., 2015), as torchvision and timm build and name it.

use tapetum_tensor::{Tensor, Window};

use super::Regularization;
use crate::nn::{BatchNorm, Conv2d, DropPath, Dropout, Groups, Init, Linear, Mode, Module};

const STEM_WIDTH: usize = 64;

/// The kind and number of a ResNet's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResNetLayout {
    /// The number of blocks in each stage.
    pub depths: [usize; 4],
    /// Whether a block is 1×1, 3×3 and 1×1 convolutions, and not two 3×3 ones.
    pub bottleneck: bool,
}

impl ResNetLayout {
    /// ResNet-18.
    pub const RESNET18: Self = Self { depths: [2, 2, 2, 2], bottleneck: false };
    /// ResNet-34.
    pub const RESNET34: Self = Self { depths: [3, 4, 6, 3], bottleneck: false };
    /// ResNet-50.
    pub const RESNET50: Self = Self { depths: [3, 4, 6, 3], bottleneck: true };
    /// ResNet-101.
    pub const RESNET101: Self = Self { depths: [3, 4, 23, 3], bottleneck: true };
    /// ResNet-152.
    pub const RESNET152: Self = Self { depths: [3, 8, 36, 3], bottleneck: true };

    /// The number of channels that the last stage gives.
    pub fn features(&self) -> usize {
        self.outputs(3)
    }

    fn outputs(&self, stage: usize) -> usize {
        (STEM_WIDTH << stage) * if self.bottleneck { 4 } else { 1 }
    }

    fn stage(&self, stage: usize) -> Vec<ResNetBlock> {
        let (width, outputs) = (STEM_WIDTH << stage, self.outputs(stage));
        let block = |position| {
            let (inputs, stride) = match (stage, position) {
                (0, 0) => (STEM_WIDTH, 1),
                (_, 0) => (self.outputs(stage - 1), 2),
                _ => (outputs, 1),
            };
            let [first, second] = if self.bottleneck {
                [convolution(inputs, width, 1, 1), convolution(width, width, 3, stride)]
            } else {
                [convolution(inputs, width, 3, stride), convolution(width, width, 3, 1)]
            };
            ResNetBlock {
                conv1: first,
                bn1: BatchNorm::new(width),
                conv2: second,
                bn2: BatchNorm::new(width),
                conv3: self.bottleneck.then(|| convolution(width, outputs, 1, 1)),
                bn3: self.bottleneck.then(|| BatchNorm::new(outputs)),
                downsample: (inputs != outputs)
                    .then(|| (convolution(inputs, outputs, 1, stride), BatchNorm::new(outputs))),
                drop_path: None,
            }
        };
        (0..self.depths[stage]).map(block).collect()
    }
}

fn convolution(inputs: usize, outputs: usize, kernel: usize, stride: usize) -> Conv2d {
    Conv2d::new(inputs, outputs, kernel)
        .stride(stride)
        .padding(kernel / 2)
        .no_bias()
        .init(Init::KaimingNormalFanOut)
}

/// A ResNet. The fields have the names of the published weights.
///
/// Its [groups](Module::groups) are fastai's: the stem with two stages, two more stages, and `fc`.
///
/// ```
/// # use tapetum_nn::models::{ResNet, ResNetLayout};
/// # use tapetum_nn::nn::{Freeze, Init, Linear, Module};
/// let mut model = ResNet::new(ResNetLayout::RESNET18, 3, 1000);
/// assert_eq!(model.parameter_count(), 11_689_512);
///
/// model.fc = Some(Linear::new(512, 10).init(Init::XavierUniform));
/// model.freeze(Freeze::Fixed);
/// assert_eq!(model.trainable(), ["fc.weight", "fc.bias"]);
/// ```
#[derive(Clone, Debug, Module)]
pub struct ResNet {
    /// The stem's 7×7 convolution.
    pub conv1: Conv2d,
    /// The stem's norm.
    pub bn1: BatchNorm,
    /// The stage at a quarter of the image's size.
    pub layer1: Vec<ResNetBlock>,
    /// The stage at an eighth.
    pub layer2: Vec<ResNetBlock>,
    /// The stage at a sixteenth.
    pub layer3: Vec<ResNetBlock>,
    /// The stage at a thirty-second.
    pub layer4: Vec<ResNetBlock>,
    /// The dropout of what the classifier takes.
    pub dropout: Option<Dropout>,
    /// The classifier of the pooled features. Without one, the output is the last feature map.
    pub fc: Option<Linear>,
}

impl ResNet {
    /// A network with torchvision's random weights, for images of `channels`.
    #[track_caller]
    pub fn new(layout: ResNetLayout, channels: usize, classes: usize) -> Self {
        let body = Self::body(layout, channels);
        Self { fc: Some(Linear::new(layout.features(), classes)), ..body }
    }

    /// The same without the pool and the classifier.
    pub fn body(layout: ResNetLayout, channels: usize) -> Self {
        let conv1 = convolution(channels, STEM_WIDTH, 7, 2);
        let [layer1, layer2, layer3, layer4] = std::array::from_fn(|stage| layout.stage(stage));
        Self {
            conv1,
            bn1: BatchNorm::new(STEM_WIDTH),
            layer1,
            layer2,
            layer3,
            layer4,
            dropout: None,
            fc: None,
        }
    }

    /// Sets its dropout and stochastic depth.
    pub fn regularize(mut self, rates: Regularization) -> Self {
        let stages = [&mut self.layer1, &mut self.layer2, &mut self.layer3, &mut self.layer4];
        let blocks = Vec::from_iter(stages.into_iter().flatten());
        for (layer, block) in rates.drop_paths(blocks.len()).zip(blocks) {
            block.drop_path = (layer.probability != 0.0).then_some(layer);
        }
        Self { dropout: (rates.dropout != 0.0).then(|| Dropout::new(rates.dropout)), ..self }
    }
}

impl Module for ResNet {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        let stem = self.bn1.forward(&self.conv1.forward(input, mode), mode);
        // The pool and the ReLU commute, and this order leaves the ReLU a quarter of the work.
        let mut hidden = stem.max_pool2d(Window::new(3).stride(2).padding(1)).relu();
        for stage in [&self.layer1, &self.layer2, &self.layer3, &self.layer4] {
            hidden = stage.forward(&hidden, mode);
        }
        match &self.fc {
            Some(fc) => fc.forward(&self.dropout.forward(&hidden.mean_axes(&[2, 3]), mode), mode),
            None => hidden,
        }
    }

    fn groups(&self) -> Groups {
        Groups::split_before(["layer3"].into_iter().chain(self.fc.as_ref().map(|_| "fc")))
    }
}

/// One residual block of a [`ResNet`]. A bottleneck has its stride on the 3×3 convolution.
#[derive(Clone, Debug, Module)]
pub struct ResNetBlock {
    conv1: Conv2d,
    bn1: BatchNorm,
    conv2: Conv2d,
    bn2: BatchNorm,
    conv3: Option<Conv2d>,
    bn3: Option<BatchNorm>,
    downsample: Option<(Conv2d, BatchNorm)>,
    drop_path: Option<DropPath>,
}

impl Module for ResNetBlock {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        let hidden = self.bn1.forward(&self.conv1.forward(input, mode), mode).relu();
        let mut hidden = self.bn2.forward(&self.conv2.forward(&hidden, mode), mode);
        if let Some(conv3) = &self.conv3 {
            hidden = self.bn3.forward(&conv3.forward(&hidden.relu(), mode), mode);
        }
        (self.drop_path.forward(&hidden, mode) + self.downsample.forward(input, mode)).relu()
    }
}
