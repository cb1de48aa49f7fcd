//! The built-in layers. Each has the initial values and weight names of PyTorch's or, if it has none, of timm's.

/// The builder methods of a layer with a `window`.
macro_rules! window_options {
    () => {
        /// Sets the stride on both axes.
        pub fn stride(mut self, stride: usize) -> Self {
            self.window = self.window.stride(stride);
            self
        }

        /// Sets the padding on all four sides.
        pub fn padding(mut self, padding: usize) -> Self {
            self.window = self.window.padding(padding);
            self
        }
    };
}

/// The builder methods of a layer with a `weight` and an optional `bias`.
macro_rules! weight_options {
    () => {
        /// Leaves the bias out, as one does in front of a norm.
        pub fn no_bias(self) -> Self {
            Self { bias: None, ..self }
        }

        /// Draws the weight again, in another way.
        pub fn init(mut self, init: crate::nn::Init) -> Self {
            self.weight.initialize(init);
            self
        }

        /// Draws the bias, if there is one, again in another way.
        pub fn init_bias(mut self, init: crate::nn::Init) -> Self {
            self.bias.iter_mut().for_each(|bias| bias.initialize(init));
            self
        }
    };
}

mod attention;
mod conv_layer;
mod convolution;
mod drop_path;
mod linear;
mod mlp;
mod norm;
mod pool;
mod residual;
mod sequential;
mod squeeze_excite;
mod stateless;

pub use attention::SelfAttention;
pub use conv_layer::ConvLayer;
pub use convolution::{Conv2d, ConvTranspose2d};
pub use drop_path::DropPath;
pub use linear::Linear;
pub use mlp::Mlp;
pub use norm::{BatchNorm, LayerNorm, measure_norms};
pub use pool::{AdaptiveAvgPool2d, AvgPool2d, ConcatPool2d, GlobalPool, MaxPool2d};
pub use residual::Residual;
pub use sequential::{Sequential, sequential};
pub use squeeze_excite::SqueezeExcite;
pub use stateless::{Dropout, Flatten, Gelu, HardSigmoid, HardSwish, Lambda, Relu, Reshape, Sigmoid, Silu};
use tapetum_tensor::Window;

/// A window as it is printed, without what is at its default.
fn describe_window(window: &Window) -> String {
    let mut text = format!("{}×{}", window.kernel[0], window.kernel[1]);
    let options =
        [("stride", window.stride, 1), ("padding", window.padding, 0), ("dilation", window.dilation, 1)];
    for (name, [vertical, horizontal], default) in options {
        if vertical != horizontal {
            text += &format!(", {name} {vertical}×{horizontal}");
        } else if vertical != default {
            text += &format!(", {name} {vertical}");
        }
    }
    text
}
