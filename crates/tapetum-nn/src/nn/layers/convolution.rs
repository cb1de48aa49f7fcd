//! Convolutions over `[batch, channels, height, width]`.

use tapetum_tensor::{Tensor, Window};

use super::linear::describe_bias;
use super::{Linear, describe_window};
use crate::nn::{Mode, Module, Parameter};

/// A convolution.
///
/// ```
/// # use tapetum_nn::nn::{Conv2d, Mode, Module};
/// # use tapetum_tensor::Tensor;
/// let halve = Conv2d::new(3, 16, 3).stride(2).padding(1).no_bias();
/// assert_eq!(halve.forward(&Tensor::zeros(&[8, 3, 28, 28]), Mode::Eval).shape(), [8, 16, 14, 14]);
/// assert_eq!(halve.to_string(), "Conv2d(3 → 16, 3×3, stride 2, padding 1, no bias)");
/// ```
#[derive(Clone, Debug, Module)]
#[module(settings = Self::settings)]
pub struct Conv2d {
    /// `[outputs, inputs / groups, height, width]`.
    pub weight: Parameter,
    /// `[outputs]`.
    pub bias: Option<Parameter>,
    /// How the kernel slides.
    pub window: Window,
    /// The number of separate sets of channels.
    pub groups: usize,
}

impl Conv2d {
    /// A square kernel with a bias, stride 1 and no padding.
    #[track_caller]
    pub fn new(inputs: usize, outputs: usize, kernel: usize) -> Self {
        Self::with_window(inputs, outputs, Window::new(kernel), 1)
    }

    /// Any window, over `groups` separate sets of channels. As many groups as channels make it a
    /// depthwise convolution.
    #[track_caller]
    pub fn with_window(inputs: usize, outputs: usize, window: Window, groups: usize) -> Self {
        let Linear { weight, bias } =
            Linear::with_weight(&weight_shape(outputs, inputs, window, groups), outputs);
        Self { weight, bias, window, groups }
    }

    window_options!();
    weight_options!();

    /// Sets the step from one tap to the next.
    pub fn dilation(self, dilation: usize) -> Self {
        Self { window: self.window.dilation(dilation), ..self }
    }

    fn settings(&self) -> String {
        describe(
            [self.weight.size(1) * self.groups, self.weight.size(0)],
            &self.window,
            self.groups,
            &self.bias,
        )
    }
}

impl Module for Conv2d {
    #[track_caller]
    fn forward(&self, input: &Tensor, _: Mode) -> Tensor {
        add_bias(input.conv2d(&self.weight, self.window, self.groups), &self.bias)
    }
}

/// A transposed convolution, which enlarges an image by its stride.
#[derive(Clone, Debug, Module)]
#[module(settings = Self::settings)]
pub struct ConvTranspose2d {
    /// `[inputs, outputs / groups, height, width]`.
    pub weight: Parameter,
    /// `[outputs]`.
    pub bias: Option<Parameter>,
    /// The window of the convolution that this is the transpose of.
    pub window: Window,
    /// The number of separate sets of channels.
    pub groups: usize,
    /// Rows and columns added at the bottom and on the right.
    pub output_padding: [usize; 2],
}

impl ConvTranspose2d {
    /// A square kernel with a bias, stride 1 and no padding.
    #[track_caller]
    pub fn new(inputs: usize, outputs: usize, kernel: usize) -> Self {
        Self::with_window(inputs, outputs, Window::new(kernel), 1)
    }

    /// Any window, over `groups` separate sets of channels.
    #[track_caller]
    pub fn with_window(inputs: usize, outputs: usize, window: Window, groups: usize) -> Self {
        let Linear { weight, bias } =
            Linear::with_weight(&weight_shape(inputs, outputs, window, groups), outputs);
        Self { weight, bias, window, groups, output_padding: [0; 2] }
    }

    window_options!();
    weight_options!();

    /// Adds rows at the bottom and columns on the right, fewer than the stride.
    pub fn output_padding(self, padding: usize) -> Self {
        Self { output_padding: [padding; 2], ..self }
    }

    fn settings(&self) -> String {
        describe(
            [self.weight.size(0), self.weight.size(1) * self.groups],
            &self.window,
            self.groups,
            &self.bias,
        )
    }
}

impl Module for ConvTranspose2d {
    #[track_caller]
    fn forward(&self, input: &Tensor, _: Mode) -> Tensor {
        add_bias(
            input.conv_transpose2d(&self.weight, self.window, self.groups, self.output_padding),
            &self.bias,
        )
    }
}

#[track_caller]
fn weight_shape(whole: usize, divided: usize, window: Window, groups: usize) -> [usize; 4] {
    let even = groups > 0 && whole.is_multiple_of(groups) && divided.is_multiple_of(groups);
    assert!(even, "{groups} groups do not divide both {whole} and {divided} channels");
    [whole, divided / groups, window.kernel[0], window.kernel[1]]
}

#[track_caller]
pub(super) fn add_bias(images: Tensor, bias: &Option<Parameter>) -> Tensor {
    match bias {
        Some(bias) => &images + images.per_channel(bias),
        None => images,
    }
}

fn describe(
    [inputs, outputs]: [usize; 2],
    window: &Window,
    groups: usize,
    bias: &Option<Parameter>,
) -> String {
    let groups = if groups > 1 { format!(", {groups} groups") } else { String::new() };
    format!("{inputs} → {outputs}, {}{groups}{}", describe_window(window), describe_bias(bias))
}
