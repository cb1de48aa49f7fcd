//! What speed may not cost: accuracy channel by channel, special values, and repeatability.

use super::harness::{Array, Dice, Group, Trial, ensure, groups, narrow, relative_error, results};
use crate::{Device, Error, Tensor, Window};

pub const GROUPS: &[Group] = groups![
    each_channel_is_about_as_exact_as_under_autocast,
    tiny_huge_and_zero_values_keep_their_accuracy,
    nan_and_infinity_come_through_convolutions,
    nan_comes_through_every_other_kernel,
    vector_maths_is_exact_over_its_whole_range,
    variance_survives_a_large_mean,
    every_call_gives_the_same_bits,
];

const CHANNELS: usize = 64;

/// Winograd, pointwise and strided.
fn windows() -> [Window; 3] {
    [Window::new(3).padding(1), Window::new(1), Window::new(3).stride(2).padding(1)]
}

fn convolution_inputs(dice: &mut Dice, window: Window) -> [Array; 2] {
    [
        dice.array(&[4, CHANNELS, 14, 14]),
        dice.array(&[CHANNELS, CHANNELS, window.kernel[0], window.kernel[1]]),
    ]
}

fn round_to_bf16(value: f32) -> f32 {
    let bits = value.to_bits();
    f32::from_bits((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff_0000)
}

/// The relative error of each position along `axis` of an array of `shape`.
fn channel_errors(actual: &[f32], expected: &[f32], shape: &[usize], axis: usize) -> Vec<f64> {
    let inner: usize = shape[axis + 1..].iter().product();
    let pick = |values: &[f32], channel| {
        values.chunks(inner).skip(channel).step_by(shape[axis]).flatten().copied().collect::<Vec<_>>()
    };
    (0..shape[axis]).map(|channel| relative_error(&pick(actual, channel), &pick(expected, channel))).collect()
}

/// PyTorch's autocast rounds both operands and the result to `bf16`, and sums in `f32`.
fn each_channel_is_about_as_exact_as_under_autocast(trial: &Trial) {
    let mut dice = Dice::new(1);
    for (window, uneven_filters, uneven_channels) in windows().into_iter().flat_map(|window| {
        [(window, false, false), (window, true, false), (window, false, true), (window, true, true)]
    }) {
        let mut scales = |uneven: bool| -> Vec<f32> {
            dice.array(&[CHANNELS])
                .values
                .iter()
                .map(|power| if uneven { (6.0 * power).exp2() } else { 1.0 })
                .collect()
        };
        let (filters, channels) = (scales(uneven_filters), scales(uneven_channels));
        let [image, weights] = convolution_inputs(&mut dice, window);
        let side = window.output_size([14, 14]).unwrap()[0];
        // Under batch norm, small weights meet large activations and large gradients.
        let image =
            image.map(|index, value| round_to_bf16(value.max(0.0) / channels[index / 196 % CHANNELS]));
        let gradient = dice.array(&[4, CHANNELS, side, side]);
        let gradient =
            gradient.map(|index, value| round_to_bf16(value / filters[index / (side * side) % CHANNELS]));
        let weights = weights.map(|index, value| {
            let (filter, channel) = (index / window.taps() / CHANNELS, index / window.taps() % CHANNELS);
            value * (1.0 + (index % 97) as f32 / 997.0) * filters[filter] * channels[channel]
        });
        let passes = |weights: &Array| -> Result<Vec<_>, Error> {
            let (image, weights) = (image.tensor().requires_gradient(), weights.tensor().requires_gradient());
            let output = image.conv2d(&weights, window, 1);
            let gradients = (&output * gradient.tensor()).sum().backward();
            let gradients = [&image, &weights].into_iter().filter_map(|input| gradients.get(input));
            [&output].into_iter().chain(gradients).map(Tensor::to_vec).collect()
        };
        let references = || {
            let mut autocast = passes(&weights.clone().map(|_, value| round_to_bf16(value)))?;
            autocast.iter_mut().flatten().for_each(|value| *value = round_to_bf16(*value));
            Ok((passes(&weights)?, autocast))
        };
        let case = format!("{window:?}, uneven {uneven_filters} {uneven_channels}");
        trial.case(&case, references, |_, (exact, autocast)| {
            let ours = passes(&weights)?;
            for (pass, shape, axis) in [
                (0, &gradient.shape, 1),
                (1, &image.shape, 1),
                (2, &weights.shape, 0),
                (2, &weights.shape, 1),
            ] {
                let errors = |values: &[f32]| channel_errors(values, &exact[pass], shape, axis);
                for (ours, theirs) in errors(&ours[pass]).into_iter().zip(errors(&autocast[pass])) {
                    ensure!(ours <= 1.25 * theirs, "in pass {pass}, a channel errs by {ours}, not {theirs}");
                }
            }
            Ok(())
        });
    }
}

fn tiny_huge_and_zero_values_keep_their_accuracy(trial: &Trial) {
    let mut dice = Dice::new(2);
    for window in windows() {
        for (side, scale) in [(0, 0.0), (1, 0.0), (0, 1e-20), (1, 1e-20), (0, 1e-28), (0, 1e25), (1, 1e25)] {
            let mut inputs = convolution_inputs(&mut dice, window);
            inputs[side] = inputs[side].clone().map(|_, value| value * scale);
            let convolve = |inputs: &[Tensor]| inputs[0].conv2d(&inputs[1], window, 1);
            let case = format!("{window:?} with input {side} at {scale}");
            trial.case(
                &case,
                || results(&inputs, &convolve),
                |_, expected| {
                    for (actual, expected) in results(&inputs, &convolve)?.iter().zip(expected) {
                        let error = relative_error(actual, expected);
                        ensure!(error < 3e-3, "the relative error is {error}");
                    }
                    Ok(())
                },
            );
        }
    }
}

fn nan_and_infinity_come_through_convolutions(trial: &Trial) {
    let mut dice = Dice::new(3);
    // The second NaN has the payload that rounding could carry into a number.
    for special in [f32::NAN, f32::from_bits(0x7fff_ffff), f32::INFINITY, f32::NEG_INFINITY] {
        for (window, side) in windows().into_iter().flat_map(|window| [(window, 0), (window, 1)]) {
            let mut inputs = convolution_inputs(&mut dice, window);
            inputs[side].values[30] = special;
            let convolve = |inputs: &[Tensor]| inputs[0].conv2d(&inputs[1], window, 1);
            let case = format!("{special} in input {side} of {window:?}");
            trial.case(
                &case,
                || results(&inputs, &convolve),
                |_, expected| {
                    let actual = results(&inputs, &convolve)?;
                    let mut pairs = actual.iter().flatten().zip(expected.iter().flatten());
                    ensure!(
                        !pairs.any(|(ours, exact)| ours.is_finite() && !exact.is_finite()),
                        "it was lost"
                    );
                    let others = &actual[0][actual[0].len() / 4..];
                    ensure!(
                        side == 1 || others.iter().all(|value| value.is_finite()),
                        "it reached another image"
                    );
                    Ok(())
                },
            );
        }
    }
}

fn nan_comes_through_every_other_kernel(trial: &Trial) {
    let functions: [fn(&Tensor) -> Tensor; 12] = [
        Tensor::relu,
        Tensor::exp,
        Tensor::tanh,
        Tensor::erf,
        Tensor::max,
        |x| x.maximum(5.0),
        |x| x.minimum(-5.0),
        |x| x.clamp(0.0, 0.1),
        |x| x.max_keep(&[0, 2, 3]),
        |x| x.variance_keep(&[0, 2, 3]),
        |x| x.max_pool2d(Window::new(2)),
        narrow,
    ];
    let input = Dice::new(4)
        .array(&[2, 20, 5, 5])
        .map(|index, value| if index % 331 == 7 { f32::NAN } else { value });
    for (number, function) in functions.iter().enumerate() {
        let places =
            || Ok(function(&input.tensor()).to_vec()?.into_iter().map(f32::is_nan).collect::<Vec<_>>());
        trial.case(&format!("function {number}"), places, |_, expected| {
            ensure!(expected.contains(&true) && places()? == *expected, "NaN is in other places");
            Ok(())
        });
    }
}

fn vector_maths_is_exact_over_its_whole_range(trial: &Trial) {
    let magnitudes = (-300..=70).map(|tenth| (tenth as f32 / 10.0).exp2()).chain([0.0, 1e30, f32::INFINITY]);
    let values: Vec<_> = magnitudes.flat_map(|value| [value, -value]).collect();
    for (number, function) in [Tensor::exp, Tensor::tanh, Tensor::sigmoid, Tensor::erf].iter().enumerate() {
        let apply = || function(&Tensor::new(&values, &[values.len()])).to_vec();
        trial.case(&format!("function {number}"), apply, |_, expected| {
            for ((actual, expected), input) in apply()?.into_iter().zip(expected).zip(&values) {
                let close = actual == *expected
                    || (actual - expected).abs() <= 1e-6 * expected.abs() + f32::MIN_POSITIVE;
                ensure!(close, "{actual}, not {expected}, at {input}");
            }
            Ok(())
        });
    }
}

fn variance_survives_a_large_mean(trial: &Trial) {
    let input = Dice::new(5).array(&[8, 20, 30, 30]).map(|_, value| value + 4096.0);
    for axes in [&[0, 2, 3][..], &[1]] {
        let variance = || input.tensor().variance_keep(axes).to_vec();
        trial.case(&format!("over {axes:?}"), variance, |_, expected| {
            let error = relative_error(&variance()?, expected);
            ensure!(error < 1e-4, "the relative error is {error}");
            Ok(())
        });
    }
}

/// The results and gradients of a small seeded network. Devices that compute alike give the same bits.
pub fn fingerprint(device: &Device) -> Result<Vec<Vec<f32>>, Error> {
    let mut dice = Dice::new(6);
    let inputs = [&[12, 3, 40, 40][..], &[80, 3, 5, 5], &[80, 80, 3, 3], &[130, 80, 3, 3]]
        .map(|shape| dice.array(shape));
    let network = |inputs: &[Tensor]| {
        let norm = |images: Tensor| images.normalize(&[0, 2, 3], 1e-5).relu();
        let images =
            norm(inputs[0].conv2d(&inputs[1], Window::new(5), 1)).max_pool2d(Window::new(2).stride(2));
        let images = norm(images.conv2d(&inputs[2], Window::new(3).padding(1), 1)) + images;
        norm(images.conv2d(&inputs[3], Window::new(3).stride(2), 1)).mean_axes(&[2, 3]).log_softmax(1)
    };
    device.scope(|| results(&inputs, &network))
}

fn every_call_gives_the_same_bits(trial: &Trial) {
    trial.case(
        "a network",
        || Ok(()),
        |device, ()| {
            let first = fingerprint(device)?;
            ensure!(fingerprint(device)? == first && fingerprint(device)? == first, "the results changed");
            Ok(())
        },
    );
    // A device may keep what it has made of weights that come back.
    let mut dice = Dice::new(7);
    for window in windows() {
        let [image, weights] = convolution_inputs(&mut dice, window);
        trial.case(
            &format!("the same weights in {window:?}"),
            || Ok(()),
            |_, ()| {
                let (image, weights) = (image.tensor(), weights.tensor());
                Tensor::evaluate([&image, &weights])?;
                let convolve = || image.conv2d(&weights, window, 1).to_vec();
                let first = convolve()?;
                ensure!(convolve()? == first && convolve()? == first, "the results changed");
                Ok(())
            },
        );
    }
}
