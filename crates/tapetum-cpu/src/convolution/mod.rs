//! Convolutions, their two gradients, and matrix products, which are convolutions of one pixel.

mod depthwise;
mod direct;
mod direct_weight_gradient;
mod patches;
mod rounds;
pub mod winograd;

use tapetum_graph::plan::{Call, Slot, View};
use tapetum_graph::{Operation, Window};

use crate::bands::Images;
use crate::context::Operand;
use crate::executable::{Kernel, Target};
use crate::fused::Program;
use crate::product::Matrix;

/// A convolution from `image` to `output`, whichever of its three passes is wanted.
#[derive(Clone, Copy)]
pub struct Geometry {
    window: Window,
    groups: usize,
    image: Images,
    output: Images,
}

impl Geometry {
    fn new(window: Window, groups: usize, image: &[usize], output: &[usize]) -> Self {
        Self { window, groups, image: Images::new(image), output: Images::new(output) }
    }

    fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.image.channels && self.groups == self.output.channels
    }

    /// What a pass reads and what it writes.
    fn ends(&self, transposed: bool) -> (Images, Images) {
        if transposed { (self.output, self.image) } else { (self.image, self.output) }
    }

    /// Some taps of a group's weights, which memory holds as `[filter][tap][channel]`.
    fn matrix(
        &self,
        group: usize,
        taps: impl Iterator<Item = Option<usize>>,
        pack: usize,
        transposed: bool,
    ) -> Matrix {
        let (channels, filters) = (self.image.channels / self.groups, self.output.channels / self.groups);
        let filter_size = self.window.taps() * channels;
        let taps = taps.map(|tap| Some(group * filters * filter_size + tap? * channels)).collect();
        if transposed {
            Matrix {
                taps,
                pack,
                channels: filters,
                channel_stride: filter_size,
                columns: channels,
                column_stride: 1,
            }
        } else {
            Matrix { taps, pack, channels, channel_stride: 1, columns: filters, column_stride: filter_size }
        }
    }
}

/// A forward or transposed convolution, with the program that takes its results.
pub struct Convolution {
    geometry: Geometry,
    transposed: bool,
    input: Operand,
    weights: Operand,
    program: Program,
}

/// The gradient of a convolution's weights.
#[derive(Clone, Copy)]
pub struct WeightGradient {
    geometry: Geometry,
    image: Operand,
    gradient: Operand,
    result: Operand,
}

pub fn kernel(
    call: &Call,
    shape: &[usize],
    program: Program,
    slots: &[Slot],
    target: Target,
) -> Box<dyn Kernel> {
    let (input, weights) = (&call.inputs[0], &call.inputs[1]);
    let (geometry, transposed) = match call.operation {
        Operation::Convolution { window, groups } => {
            (Geometry::new(window, groups, &input.shape, shape), false)
        }
        Operation::TransposedConvolution { window, groups, .. } => {
            (Geometry::new(window, groups, shape, &input.shape), true)
        }
        _ => return Box::new(direct::Direct::matrix_product(input, weights, program, slots, target)),
    };
    let [input, weights] = [input, weights].map(|view| Operand::new(view, slots));
    let convolution = Convolution { geometry, transposed, input, weights, program };
    if geometry.is_depthwise() {
        Box::new(depthwise::Depthwise::new(convolution))
    } else if winograd::suits(&geometry) {
        Box::new(winograd::Forward::new(convolution, target))
    } else {
        Box::new(direct::Direct::new(convolution, target))
    }
}

pub fn weight_gradient(
    inputs: &[View],
    result: &View,
    window: Window,
    groups: usize,
    slots: &[Slot],
    target: Target,
) -> Box<dyn Kernel> {
    let geometry = Geometry::new(window, groups, &inputs[0].shape, &inputs[1].shape);
    let [image, gradient, result] = [&inputs[0], &inputs[1], result].map(|view| Operand::new(view, slots));
    let gradient = WeightGradient { geometry, image, gradient, result };
    if geometry.is_depthwise() {
        Box::new(depthwise::DepthwiseGradient::new(gradient))
    } else if winograd::suits(&geometry) {
        Box::new(winograd::Gradient::new(gradient, target))
    } else {
        Box::new(direct_weight_gradient::DirectGradient::new(gradient, target))
    }
}
