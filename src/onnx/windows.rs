//! Convolutions and pools, and their adjoints, which ONNX spells with the forward operators.

use super::builder::{Builder, Value};
use super::messages::Attribute;
use crate::Window;

type Attributes = Vec<(&'static str, Attribute)>;

pub(super) fn pool_attributes(window: &Window) -> Attributes {
    vec![
        ("kernel_shape", Attribute::sizes(&window.kernel)),
        ("strides", Attribute::sizes(&window.stride)),
        ("pads", Attribute::sizes(&window.padding.repeat(2))),
        ("dilations", Attribute::sizes(&window.dilation)),
    ]
}

pub(super) fn convolution_attributes(window: &Window, groups: usize) -> Attributes {
    let mut attributes = pool_attributes(window);
    attributes.push(("group", Attribute::size(groups)));
    attributes
}

/// For an input whose height and width are `from`, and an output whose are `to`.
pub(super) fn transposed_attributes(
    window: &Window,
    groups: usize,
    from: &[usize],
    to: [usize; 2],
) -> Attributes {
    let unreached = [0, 1].map(|axis| {
        let reached =
            (from[axis] - 1) * window.stride[axis] + (window.kernel[axis] - 1) * window.dilation[axis] + 1;
        to[axis] + 2 * window.padding[axis] - reached
    });
    let mut attributes = convolution_attributes(window, groups);
    attributes.push(("output_padding", Attribute::sizes(&unreached)));
    attributes
}

/// Convolves the image with its output's gradient, with the batch in the place of the channels. The two `shapes`
/// are theirs.
pub(super) fn weight_gradient(
    onnx: &Builder,
    [image, gradient]: [&Value; 2],
    shapes: [&[usize]; 2],
    window: &Window,
    groups: usize,
) -> Value {
    let [channels, height, width] =
        [shapes[0][1] / groups, shapes[0][2], shapes[0][3]].map(|size| size as i64);
    let grouped =
        onnx.apply("Reshape", &[image, &onnx.integers(&[-1, groups as i64, channels, height, width])]);
    let swapped = onnx.transpose(&grouped, &[2, 1, 0, 3, 4]);
    let image = onnx.apply("Reshape", &[&swapped, &onnx.integers(&[channels, -1, height, width])]);
    let kernel = [shapes[1][2], shapes[1][3]];
    let adjoint = Window { kernel, stride: window.dilation, dilation: window.stride, ..*window };
    let inputs = [&image, &onnx.transpose(gradient, &[1, 0, 2, 3])];
    let taps = onnx.apply_with("Conv", &inputs, &convolution_attributes(&adjoint, groups));
    // Rows that a stride left unread give further taps, which no weight has.
    let [starts, ends, axes] = [[0, 0], window.kernel, [2, 3]].map(|sizes| onnx.sizes(&sizes));
    onnx.transpose(&onnx.apply("Slice", &[&taps, &starts, &ends, &axes]), &[1, 0, 2, 3])
}

pub(super) fn max_pool_gradient(onnx: &Builder, image: &Value, gradient: &Value, window: &Window) -> Value {
    // The pool's second output is the position of each maximum in the whole batch.
    let winners = onnx.nth_output("MaxPool", &[image], &pool_attributes(window), 1);
    let (shape, line) = (onnx.apply("Shape", &[image]), onnx.integers(&[-1]));
    let flat = [&onnx.apply("ConstantOfShape", &[&shape]), &winners, gradient]
        .map(|value| onnx.apply("Reshape", &[value, &line]));
    let sums = onnx.apply_with("ScatterElements", &flat.each_ref(), &[("reduction", Attribute::Text("add"))]);
    onnx.apply("Reshape", &[&sums, &shape])
}
