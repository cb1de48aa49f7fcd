//! [`Preprocess::apply`] as ONNX operators, for images whose size is known only when the graph runs.

use super::builder::{Builder, Value};
use super::messages::{Attribute, Element};
use crate::data::{Channels, Preprocess, Resize};

/// ITU-R 601 luma in 65,536ths, as `Image::to_channels` has it. Every sum of these is exact in `f32`.
const LUMA: [f32; 3] = [19595.0, 38470.0, 7471.0];

/// From `[batch, height, width, 3]` bytes of any size to the model's own layout and size, as whole floats.
pub(super) fn prepare(onnx: &Builder, image: &Value, preprocess: &Preprocess) -> Value {
    let original = onnx.lengths(image, 1, 3);
    let target = onnx.sizes(&[preprocess.size.height, preprocess.size.width]);
    let colour = match preprocess.resize {
        Resize::Squish => resize(onnx, image, &target),
        Resize::Crop => {
            let kept = fit_inside(onnx, &target, &original);
            let starts = margin(onnx, &kept, &original);
            let ends = onnx.apply("Add", &[&starts, &kept]);
            resize(onnx, &onnx.apply("Slice", &[image, &starts, &ends, &onnx.sizes(&[1, 2])]), &target)
        }
        Resize::Pad => {
            let fitted = fit_inside(onnx, &original, &target);
            let before = margin(onnx, &fitted, &target);
            let after = onnx.apply("Sub", &[&onnx.apply("Sub", &[&target, &fitted]), &before]);
            let none = onnx.sizes(&[0, 0]);
            let pads = onnx.concatenate(&[&none, &before, &none, &after], 0);
            // `Pad` has one value for all channels, so the background is made zero for it.
            let background = onnx.floats(&preprocess.background.map(f32::from), &[3, 1, 1]);
            let shifted = onnx.apply("Sub", &[&resize(onnx, image, &fitted), &background]);
            onnx.apply("Add", &[&onnx.apply("Pad", &[&shifted, &pads]), &background])
        }
    };
    let planes = match preprocess.channels {
        Channels::Rgb => colour,
        Channels::Grey => {
            let shares = onnx.floats(&LUMA.map(|share| share / 65536.0), &[3, 1, 1]);
            let luma = onnx.apply("ReduceSum", &[&onnx.apply("Mul", &[&colour, &shares]), &onnx.sizes(&[1])]);
            onnx.apply("Floor", &[&onnx.with_number("Add", &luma, 0.5)])
        }
    };
    onnx.transpose(&planes, &[0, 2, 3, 1])
}

/// Gives `[batch, 3, height, width]` floats, since that is the layout that runtimes resize on every device.
fn resize(onnx: &Builder, image: &Value, size: &Value) -> Value {
    // Together these are Pillow's bilinear filter.
    let filter = [
        ("mode", Attribute::Text("linear")),
        ("antialias", Attribute::Integer(1)),
        ("exclude_outside", Attribute::Integer(1)),
    ];
    let (planes, absent) = (onnx.transpose(image, &[0, 3, 1, 2]), Value::from(""));
    let (leading, width) = (onnx.lengths(&planes, 0, 2), onnx.lengths(&planes, 3, 4));
    let height = onnx.apply("Gather", &[size, &onnx.sizes(&[0])]);
    // Our resampler rounds to bytes after the height, and again after the width. ONNX Runtime would take the width
    // first, which moves many pixels by one level and a model's probabilities ten times as far.
    let passes = [onnx.concatenate(&[&leading, &height, &width], 0), onnx.concatenate(&[&leading, size], 0)];
    let pass = |planes, sizes| onnx.apply_with("Resize", &[&planes, &absent, &absent, &sizes], &filter);
    onnx.cast(&passes.into_iter().fold(planes, pass), Element::Float)
}

/// `Size::fit_inside`: each side is scaled as if the other filled its bound, rounded, and held to its own bound.
fn fit_inside(onnx: &Builder, size: &Value, bounds: &Value) -> Value {
    let (swap, two) = (onnx.sizes(&[1, 0]), onnx.sizes(&[2]));
    let [other, other_bound] = [size, bounds].map(|sides| onnx.apply("Gather", &[sides, &swap]));
    let doubled = onnx.apply("Mul", &[&onnx.apply("Mul", &[size, &other_bound]), &two]);
    let rounded =
        onnx.apply("Div", &[&onnx.apply("Add", &[&doubled, &other]), &onnx.apply("Mul", &[&other, &two])]);
    onnx.apply("Min", &[&onnx.apply("Max", &[&rounded, &onnx.sizes(&[1])]), bounds])
}

/// The rows above and the columns to the left of a centred window.
fn margin(onnx: &Builder, size: &Value, bounds: &Value) -> Value {
    onnx.apply("Div", &[&onnx.apply("Sub", &[bounds, size]), &onnx.sizes(&[2])])
}
