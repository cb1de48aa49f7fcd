//! Products, convolutions and pools, at sizes on both sides of every tile edge.

use super::harness::{Dice, Group, Trial, groups, narrow};
use crate::{Tensor, Window};

pub const GROUPS: &[Group] = groups![
    three_by_three_convolutions,
    convolutions_of_many_blocks_and_rounds,
    convolutions_of_any_window,
    convolutions_of_few_channels_and_of_few_pixels,
    depthwise_convolutions,
    transposed_convolutions,
    pools,
    attention,
    attention_of_any_size,
    matrix_products
];

/// Around a vector, two vectors, and a chunk of four.
const CHANNELS: [usize; 12] = [1, 2, 3, 8, 15, 16, 17, 31, 32, 33, 64, 67];

fn check_convolution(
    trial: &Trial,
    dice: &mut Dice,
    image: [usize; 4],
    filters: usize,
    window: Window,
    groups: usize,
) {
    let weights = [filters, image[1] / groups, window.kernel[0], window.kernel[1]];
    let inputs = [dice.array(&image), dice.array(&weights), dice.array(&[filters])];
    let (stored, fused) = (dice.below(3) > 0, dice.below(2) > 0);
    trial.compare(&format!("{image:?} by {weights:?}, {window:?}"), &inputs, |inputs| {
        let image = if stored { narrow(&inputs[0]) } else { inputs[0].clone() };
        let output = image.conv2d(&inputs[1], window, groups);
        let output = if fused { &output + output.per_channel(&inputs[2]) } else { output };
        let output = if fused { output.variance_keep(&[0, 2, 3]) * 0.01 + output } else { output };
        if stored { narrow(&output) } else { output }
    });
}

fn random_window(dice: &mut Dice) -> Window {
    let mut pair = |choices: &[usize]| [dice.pick(choices), dice.pick(choices)];
    Window {
        kernel: pair(&[1, 2, 3, 5]),
        stride: pair(&[1, 1, 2, 3]),
        padding: pair(&[0, 1, 2]),
        dilation: pair(&[1, 1, 2]),
    }
}

fn three_by_three_convolutions(trial: &Trial) {
    let mut dice = Dice::new(1);
    for _ in 0..40 {
        let image = [1 + dice.below(3), dice.pick(&CHANNELS[5..]), 5 + dice.below(10), 5 + dice.below(10)];
        let window =
            Window { padding: [dice.pick(&[0, 1, 1, 2]), dice.pick(&[0, 1, 1, 2])], ..Window::new(3) };
        let filters = dice.pick(&CHANNELS[5..]);
        check_convolution(trial, &mut dice, image, filters, window, 1);
    }
}

fn convolutions_of_many_blocks_and_rounds(trial: &Trial) {
    let mut dice = Dice::new(2);
    let padded = Window::new(3).padding(1);
    check_convolution(trial, &mut dice, [3, 16, 83, 81], 17, padded, 1);
    check_convolution(trial, &mut dice, [13, 16, 3, 3], 130, padded, 1);
    check_convolution(trial, &mut dice, [26, 17, 14, 7], 65, padded, 1);
    check_convolution(trial, &mut dice, [2, 3, 150, 149], 33, Window::new(7).stride(2).padding(3), 1);
    check_convolution(trial, &mut dice, [2, 170, 13, 12], 165, Window::new(1).stride(2), 1);
}

fn convolutions_of_any_window(trial: &Trial) {
    let mut dice = Dice::new(3);
    for _ in 0..80 {
        let (window, groups) = (random_window(&mut dice), dice.pick(&[1, 1, 1, 2, 3]));
        let channels = if groups == 1 { &CHANNELS[..] } else { &CHANNELS[..7] };
        let image = [1 + dice.below(3), groups * dice.pick(channels), 9 + dice.below(5), 9 + dice.below(5)];
        let filters = groups * dice.pick(channels);
        check_convolution(trial, &mut dice, image, filters, window, groups);
    }
}

fn convolutions_of_few_channels_and_of_few_pixels(trial: &Trial) {
    let mut dice = Dice::new(8);
    for _ in 0..150 {
        let window = Window { padding: [dice.below(5), dice.below(5)], ..random_window(&mut dice) };
        let image =
            [1 + dice.below(9), dice.pick(&CHANNELS[..7]), 1 + dice.below(4), dice.pick(&[1, 2, 4, 12, 24])];
        let filters = dice.pick(&CHANNELS[..7]);
        if window.output_size([image[2], image[3]]).is_some() {
            check_convolution(trial, &mut dice, image, filters, window, 1);
        }
    }
}

fn depthwise_convolutions(trial: &Trial) {
    let mut dice = Dice::new(4);
    for channels in CHANNELS {
        let (window, image) =
            (random_window(&mut dice), [2, channels, 9 + dice.below(30), 9 + dice.below(20)]);
        check_convolution(trial, &mut dice, image, channels, window, channels);
    }
}

fn transposed_convolutions(trial: &Trial) {
    let mut dice = Dice::new(5);
    for _ in 0..30 {
        let (window, groups) = (random_window(&mut dice), dice.pick(&[1, 1, 2]));
        let image = [2, groups * dice.pick(&CHANNELS), 5 + dice.below(3), 5 + dice.below(3)];
        let outputs = dice.pick(&CHANNELS);
        let inputs =
            [dice.array(&image), dice.array(&[image[1], outputs, window.kernel[0], window.kernel[1]])];
        let extra = window.stride.map(|stride| dice.below(stride));
        trial.compare(&format!("{image:?}, {window:?}"), &inputs, |inputs| {
            inputs[0].conv_transpose2d(&inputs[1], window, groups, extra)
        });
    }
}

fn pools(trial: &Trial) {
    let mut dice = Dice::new(6);
    for channels in CHANNELS.repeat(2) {
        let mut window = Window { dilation: [1, 1], ..random_window(&mut dice) };
        window.padding = [0, 1].map(|axis| window.padding[axis].min(window.kernel[axis] / 2));
        let shape = [2, channels, 5 + dice.below(40), 5 + dice.below(60)];
        // Few distinct values, so that windows have ties.
        let inputs = [dice.array(&shape).map(|_, value| (value * 4.0).round())];
        let case = format!("{shape:?}, {window:?}");
        trial.compare(&case, &inputs, |inputs| narrow(&narrow(&inputs[0]).max_pool2d(window)));
        trial.compare(&case, &inputs, |inputs| inputs[0].max_pool2d(window).relu().sum_keep(&[0, 2, 3]));
        trial.compare(&case, &inputs, |inputs| inputs[0].avg_pool2d(window));
        trial.compare(&case, &inputs, |inputs| inputs[0].adaptive_avg_pool2d([3, 4]));
    }
}

fn attention(trial: &Trial) {
    let mut dice = Dice::new(9);
    for [batch, tokens, width, heads] in [[2, 17, 24, 3], [1, 8, 64, 2], [3, 5, 6, 1]] {
        let inputs = [dice.array(&[batch, tokens, width]), dice.array(&[3 * width, width])];
        trial.compare(&format!("{batch} of {tokens} tokens of {width}, {heads} heads"), &inputs, |inputs| {
            let all = inputs[0].matmul(&inputs[1].transpose(0, 1)) / (width as f32).sqrt();
            let [queries, keys, values] =
                [0, 1, 2].map(|part| all.slice(2, part * width..(part + 1) * width));
            queries.attention(&keys, &values, heads, 0.0)
        });
    }
}

fn matrix_products(trial: &Trial) {
    let mut dice = Dice::new(7);
    for _ in 0..60 {
        let [rows, depth, columns] = [(); 3].map(|()| dice.pick(&[1, 5, 6, 7, 15, 16, 17, 48, 49, 65, 130]));
        let (batch, other_batch) =
            dice.pick(&[(&[][..], &[][..]), (&[3], &[]), (&[3], &[3]), (&[2, 1], &[3])]);
        let (left, right) = ([batch, &[rows, depth]].concat(), [other_batch, &[depth, columns]].concat());
        let turned = [other_batch, &[columns, depth]].concat();
        let case = format!("{left:?} by {right:?}");
        let product = |inputs: &[Tensor]| inputs[0].matmul(&inputs[1]);
        trial.compare(&case, &[dice.array(&left), dice.array(&right)], product);
        let inputs = [dice.array(&left), dice.array(&turned), dice.array(&[columns])];
        trial.compare(&case, &inputs, |inputs| inputs[0].matmul(&inputs[1].transpose(-1, -2)) + &inputs[2]);
    }
}

fn attention_of_any_size(trial: &Trial) {
    let mut dice = Dice::new(8);
    for _ in 0..20 {
        let [queries, keys] = [(); 2].map(|()| dice.pick(&[1, 5, 16, 17, 24, 33, 49, 70]));
        let (batch, heads, depth) = (dice.pick(&[1, 2]), dice.pick(&[1, 3]), dice.pick(&[1, 7, 16, 33, 64]));
        let inputs = [queries, keys, keys].map(|tokens| dice.array(&[batch, tokens, heads * depth]));
        let case = format!("{batch} × {queries} queries to {keys} keys, in {heads} heads of {depth}");
        trial.compare(&case, &inputs, |inputs| inputs[0].attention(&inputs[1], &inputs[2], heads, 0.0));
    }
}
