//! What speed may not cost: accuracy channel by channel, special values, and repeatability.

use tapetum_tensor::{Device, InstructionSet, Precision, Tensor, Window};

use crate::harness::{Array, DEVICES, Dice, cpu, narrow, relative_error, results};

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
#[test]
fn each_channel_is_about_as_exact_as_under_autocast() {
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
        let passes = |device: &Device, weights: &Array| {
            device.scope(|| {
                let (image, weights) =
                    (image.tensor().requires_gradient(), weights.tensor().requires_gradient());
                let output = image.conv2d(&weights, window, 1);
                let gradients = (&output * gradient.tensor()).sum().backward();
                [&output, gradients.get(&image).unwrap(), gradients.get(&weights).unwrap()]
                    .map(|tensor| tensor.to_vec().unwrap())
            })
        };
        let exact = passes(&Device::reference(), &weights);
        let autocast = passes(&Device::reference(), &weights.clone().map(|_, value| round_to_bf16(value)))
            .map(|values| values.into_iter().map(round_to_bf16).collect::<Vec<_>>());
        for device in DEVICES.iter() {
            let ours = passes(device, &weights);
            for (pass, shape, axis) in [
                (0, &gradient.shape, 1),
                (1, &image.shape, 1),
                (2, &weights.shape, 0),
                (2, &weights.shape, 1),
            ] {
                let errors = |values: &[f32]| channel_errors(values, &exact[pass], shape, axis);
                let worst = errors(&ours[pass])
                    .iter()
                    .zip(errors(&autocast[pass]))
                    .map(|(ours, theirs)| ours / theirs)
                    .fold(0.0, f64::max);
                assert!(
                    worst <= 1.25,
                    "{window:?}, pass {pass}, uneven {uneven_filters} {uneven_channels}, on {device}: {worst}"
                );
            }
        }
    }
}

#[test]
fn tiny_huge_and_zero_values_keep_their_accuracy() {
    let mut dice = Dice::new(2);
    for window in windows() {
        for (side, scale) in [(0, 0.0), (1, 0.0), (0, 1e-20), (1, 1e-20), (0, 1e-28), (0, 1e25), (1, 1e25)] {
            let mut inputs = convolution_inputs(&mut dice, window);
            inputs[side] = inputs[side].clone().map(|_, value| value * scale);
            let convolve = |inputs: &[Tensor]| inputs[0].conv2d(&inputs[1], window, 1);
            let expected = results(&Device::reference(), &inputs, &convolve);
            for device in DEVICES.iter() {
                for (actual, expected) in results(device, &inputs, &convolve).iter().zip(&expected) {
                    let error = relative_error(actual, expected);
                    assert!(error < 3e-3, "{window:?} with input {side} at {scale} on {device}: {error}");
                }
            }
        }
    }
}

#[test]
fn nan_and_infinity_come_through_and_stay_in_their_image() {
    let mut dice = Dice::new(3);
    // The second NaN has the payload that rounding could carry into a number.
    for special in [f32::NAN, f32::from_bits(0x7fff_ffff), f32::INFINITY, f32::NEG_INFINITY] {
        for (window, side) in windows().into_iter().flat_map(|window| [(window, 0), (window, 1)]) {
            let mut inputs = convolution_inputs(&mut dice, window);
            inputs[side].values[30] = special;
            let convolve = |inputs: &[Tensor]| inputs[0].conv2d(&inputs[1], window, 1);
            let expected = results(&Device::reference(), &inputs, &convolve);
            for device in DEVICES.iter() {
                let actual = results(device, &inputs, &convolve);
                let lost = actual
                    .iter()
                    .flatten()
                    .zip(expected.iter().flatten())
                    .any(|(a, b)| a.is_finite() && !b.is_finite());
                assert!(!lost, "{special} in input {side} of {window:?} on {device}");
                assert!(side == 1 || actual[0][actual[0].len() / 4..].iter().all(|value| value.is_finite()));
            }
        }
    }
}

#[test]
fn nan_comes_through_every_other_kernel() {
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
        let places = |device: &Device| {
            device
                .scope(|| function(&input.tensor()))
                .to_vec()
                .unwrap()
                .iter()
                .map(|value| value.is_nan())
                .collect::<Vec<_>>()
        };
        let expected = places(&Device::reference());
        assert!(expected.contains(&true));
        DEVICES
            .iter()
            .for_each(|device| assert_eq!(places(device), expected, "function {number} on {device}"));
    }
}

#[test]
fn vector_maths_is_exact_over_its_whole_range() {
    let magnitudes = (-300..=70).map(|tenth| (tenth as f32 / 10.0).exp2()).chain([0.0, 1e30, f32::INFINITY]);
    let values: Vec<_> = magnitudes.flat_map(|value| [value, -value]).collect();
    for function in [Tensor::exp, Tensor::tanh, Tensor::sigmoid, Tensor::erf] {
        let apply = |device: &Device| {
            device.scope(|| function(&Tensor::new(&values, &[values.len()]))).to_vec().unwrap()
        };
        let expected = apply(&Device::reference());
        for device in DEVICES.iter() {
            for ((actual, expected), input) in apply(device).into_iter().zip(&expected).zip(&values) {
                let close = actual == *expected
                    || (actual - expected).abs() <= 1e-6 * expected.abs() + f32::MIN_POSITIVE;
                assert!(close, "{actual}, not {expected}, at {input} on {device}");
            }
        }
    }
}

#[test]
fn variance_survives_a_mean_far_larger_than_the_spread() {
    let input = [Dice::new(5).array(&[8, 20, 30, 30]).map(|_, value| value + 4096.0)];
    for axes in [&[0, 2, 3][..], &[1]] {
        let variance = |inputs: &[Tensor]| inputs[0].detach().variance_keep(axes);
        let expected = results(&Device::reference(), &input, &variance);
        DEVICES.iter().for_each(|device| {
            assert!(relative_error(&results(device, &input, &variance)[0], &expected[0]) < 1e-4)
        });
    }
}

#[test]
fn results_are_the_same_bits_with_any_threads_and_on_every_call() {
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
    let best = *InstructionSet::available().last().unwrap();
    for precision in [Precision::Mixed, Precision::F32] {
        let expected = results(&cpu(best, precision, 1), &inputs, &network);
        for device in [2, 3, 32].map(|threads| cpu(best, precision, threads)) {
            assert!((0..2).all(|_| results(&device, &inputs, &network) == expected), "{device}");
        }
    }
}

#[test]
fn kept_weights_give_the_same_bits_as_fresh_ones() {
    let mut dice = Dice::new(7);
    for (window, device) in
        windows().into_iter().flat_map(|window| DEVICES.iter().map(move |device| (window, device)))
    {
        let [image, weights] = convolution_inputs(&mut dice, window);
        device.scope(|| {
            let (image, weights) = (image.tensor(), weights.tensor());
            Tensor::evaluate([&image, &weights]).unwrap();
            let outputs = [(); 3].map(|()| image.conv2d(&weights, window, 1).to_vec().unwrap());
            assert!(outputs[0] == outputs[1] && outputs[0] == outputs[2]);
        });
    }
}
