//! The inverted residual block (Sandler et al., 2018).

use tapetum_tensor::{Tensor, Window};

use crate::nn::{BatchNorm, Conv2d, DropPath, Init, Mode, Module, Named, SqueezeExcite};

pub(super) type Activation = fn(&Tensor) -> Tensor;

/// Rounds channels to the nearest multiple of 8, but never down by more than a tenth.
pub(super) fn round_channels(channels: f64) -> usize {
    let nearest = ((channels + 4.0) as usize / 8 * 8).max(8);
    if (nearest as f64) < 0.9 * channels { nearest + 8 } else { nearest }
}

/// Draws the weights as the published networks' code does, by the fan-out of one group.
pub(super) fn initialized(layer: Conv2d) -> Conv2d {
    let fan_out = layer.weight.size(0) / layer.groups * layer.window.taps();
    layer.init(Init::Normal((2.0 / fan_out as f32).sqrt())).init_bias(Init::Constant(0.0))
}

/// A convolution, a batch norm and an activation, whose weights have these names in the module above.
#[derive(Clone, Debug, Module)]
pub(super) struct ConvNorm {
    #[module(flatten)]
    convolution: Named<Conv2d>,
    #[module(flatten)]
    norm: Named<BatchNorm>,
    activation: Activation,
}

impl ConvNorm {
    pub fn new([name, norm]: [&str; 2], convolution: Conv2d, activation: Activation) -> Self {
        Self {
            norm: Named::new(norm, BatchNorm::new(convolution.weight.size(0))),
            convolution: Named::new(name, initialized(convolution.no_bias())),
            activation,
        }
    }

    pub fn outputs(&self) -> usize {
        self.norm.channels()
    }
}

impl Module for ConvNorm {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        (self.activation)(&self.norm.forward(&self.convolution.forward(input, mode), mode))
    }
}

/// What a block does, apart from the channels that it takes.
#[derive(Clone, Copy)]
pub(super) struct BlockPlan {
    pub kernel: usize,
    pub stride: usize,
    /// How many times wider than its input it is inside. At 1 it has no expanding layer.
    pub expansion: f64,
    pub outputs: usize,
    pub activation: Activation,
    /// Makes its squeeze-and-excitation, if it has one, from the channels of its input and of its inside.
    pub gate: Option<fn(usize, usize) -> SqueezeExcite>,
}

#[derive(Clone, Debug, Module)]
pub(super) struct InvertedResidual {
    #[module(flatten)]
    expand: Option<ConvNorm>,
    #[module(flatten)]
    depthwise: ConvNorm,
    se: Option<SqueezeExcite>,
    #[module(flatten)]
    project: ConvNorm,
    /// Only a block that keeps the shape has a skip connection, and can be dropped.
    pub drop_path: Option<DropPath>,
}

impl InvertedResidual {
    pub fn new(inputs: usize, plan: BlockPlan) -> Self {
        let BlockPlan { kernel, stride, expansion, outputs, activation, gate } = plan;
        let expands = expansion > 1.0;
        let (inside, [depthwise, project]) = if expands {
            (round_channels(inputs as f64 * expansion), [["conv_dw", "bn2"], ["conv_pwl", "bn3"]])
        } else {
            (inputs, [["conv_dw", "bn1"], ["conv_pw", "bn2"]])
        };
        let window = Window::new(kernel).stride(stride).padding(kernel / 2);
        Self {
            expand: expands
                .then(|| ConvNorm::new(["conv_pw", "bn1"], Conv2d::new(inputs, inside, 1), activation)),
            depthwise: ConvNorm::new(
                depthwise,
                Conv2d::with_window(inside, inside, window, inside),
                activation,
            ),
            se: gate.map(|gate| gate(inputs, inside)).map(|gate| SqueezeExcite {
                reduce: initialized(gate.reduce),
                expand: initialized(gate.expand),
                ..gate
            }),
            project: ConvNorm::new(project, Conv2d::new(inside, outputs, 1), Tensor::clone),
            drop_path: (stride == 1 && inputs == outputs).then(DropPath::default),
        }
    }
}

impl Module for InvertedResidual {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        let hidden = self.depthwise.forward(&self.expand.forward(input, mode), mode);
        let change = self.project.forward(&self.se.forward(&hidden, mode), mode);
        match &self.drop_path {
            Some(drop_path) => drop_path.forward(&change, mode) + input,
            None => change,
        }
    }
}
