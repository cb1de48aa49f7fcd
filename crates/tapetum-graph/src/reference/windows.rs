//! Convolutions and pools.

use super::Array;
use crate::{Operation, Window};

pub(super) fn compute(operation: &Operation, inputs: &[&Array], shape: &[usize]) -> Array {
    let mut result = Array::from_fn(shape, |_| 0.0);
    let sums = &mut result.values;
    match (operation, inputs) {
        (Operation::Convolution { window, .. }, [image, weight]) => {
            products(window, &image.shape, &weight.shape, shape, |pixel, tap, output| {
                sums[output] += image.values[pixel] * weight.values[tap];
            });
        }
        (Operation::TransposedConvolution { window, .. }, [gradient, weight]) => {
            products(window, shape, &weight.shape, &gradient.shape, |pixel, tap, output| {
                sums[pixel] += gradient.values[output] * weight.values[tap];
            });
        }
        (Operation::ConvolutionWeightGradient { window, .. }, [image, gradient]) => {
            products(window, &image.shape, shape, &gradient.shape, |pixel, tap, output| {
                sums[tap] += gradient.values[output] * image.values[pixel];
            });
        }
        (Operation::MaxPool(window), [image]) => {
            winners(window, image, shape, |pixel, output| sums[output] = image.values[pixel]);
        }
        (Operation::MaxPoolGradient(window), [image, gradient]) => {
            winners(window, image, &gradient.shape, |pixel, output| sums[pixel] += gradient.values[output]);
        }
        _ => unreachable!("{operation:?} has no window"),
    }
    result
}

/// For each position of an output plane, the (pixel, tap) pairs that fall inside an image plane.
fn footprints(window: &Window, image: &[usize], output: &[usize]) -> Vec<Vec<(usize, usize)>> {
    let pair = |position: usize, tap: usize| {
        let y = window.source(0, position / output[3], tap / window.kernel[1], image[2])?;
        let x = window.source(1, position % output[3], tap % window.kernel[1], image[3])?;
        Some((y * image[3] + x, tap))
    };
    let footprint = |position| (0..window.taps()).filter_map(|tap| pair(position, tap)).collect();
    (0..output[2] * output[3]).map(footprint).collect()
}

/// Visits the image, weight and output element of each product in a convolution.
fn products(
    window: &Window,
    image: &[usize],
    weight: &[usize],
    output: &[usize],
    mut visit: impl FnMut(usize, usize, usize),
) {
    let footprints = footprints(window, image, output);
    let group_filters = weight[0] / (image[1] / weight[1]);
    for plane in 0..output[0] * output[1] {
        let (item, filter) = (plane / output[1], plane % output[1]);
        for channel in 0..weight[1] {
            let pixels =
                (item * image[1] + filter / group_filters * weight[1] + channel) * image[2] * image[3];
            let taps = (filter * weight[1] + channel) * window.taps();
            for (position, footprint) in footprints.iter().enumerate() {
                for (pixel, tap) in footprint {
                    visit(pixels + pixel, taps + tap, plane * footprints.len() + position);
                }
            }
        }
    }
}

/// Visits the image element that wins each output element: a NaN, or else the first maximum.
fn winners(window: &Window, image: &Array, output: &[usize], mut visit: impl FnMut(usize, usize)) {
    let footprints = footprints(window, &image.shape, output);
    let (area, values) = (image.shape[2] * image.shape[3], &image.values);
    for plane in 0..output[0] * output[1] {
        for (position, footprint) in footprints.iter().enumerate() {
            let winner = footprint.iter().map(|(pixel, _)| plane * area + pixel).reduce(|best, next| {
                if values[next] > values[best] || values[next].is_nan() { next } else { best }
            });
            visit(
                winner.expect("the shape rule leaves no window empty"),
                plane * footprints.len() + position,
            );
        }
    }
}
