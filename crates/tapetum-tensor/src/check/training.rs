//! What only shows over several runs: replayed plans, late reads, errors, and values from other devices.

use super::harness::{Dice, Group, Trial, ensure, groups, narrow, relative_error};
use crate::{Device, Error, Precision, RunningStatistics, Tensor, Window, no_grad, set_seed};

pub const GROUPS: &[Group] = groups![
    steps_of_a_residual_network,
    values_cross_between_devices,
    a_bad_index_fails_what_follows_from_it,
    a_lack_of_memory_is_an_error,
];

const CLASSES: usize = 4;
const CHANNELS: usize = 16;
const WEIGHTS: [&[usize]; 6] = [
    &[CHANNELS, 3, 3, 3],
    &[CHANNELS],
    &[CHANNELS],
    &[CHANNELS, CHANNELS, 3, 3],
    &[CLASSES, CHANNELS],
    &[CLASSES],
];

/// A short batch comes between full ones, so one plan is left and taken up again.
const BATCHES: [usize; 6] = [8, 8, 8, 8, 5, 8];

struct Trained {
    losses: Vec<f32>,
    /// How far each weight has moved.
    changes: Vec<Vec<f32>>,
    variance: Vec<f32>,
}

/// Momentum SGD with a new batch, rate and dropout mask on every step. Nothing is read until the end.
fn train() -> Result<Trained, Error> {
    set_seed(2);
    let mut dice = Dice::new(1);
    let initial = WEIGHTS.map(|shape| dice.array(shape).map(|_, value| value / 2.0).tensor());
    let (mut weights, mut momenta) = (initial.clone(), WEIGHTS.map(Tensor::zeros));
    let mut running =
        RunningStatistics { mean: Tensor::zeros(&[CHANNELS]), variance: Tensor::ones(&[CHANNELS]) };
    let mut losses = Vec::new();
    for (step, items) in BATCHES.into_iter().enumerate() {
        let labels: Vec<_> = (0..items).map(|_| dice.below(CLASSES)).collect();
        let pixels: Vec<_> =
            (0..items * 768).map(|at| (dice.below(160) + 30 * labels[at / 768]) as u8).collect();
        let images = Tensor::from_bytes(&pixels, &[items, 16, 16, 3]).permute(&[0, 3, 1, 2]) / 128.0 - 1.0;
        let tracked = weights.map(|weight| weight.detach().requires_gradient());
        let [stem, scale, shift, block, head, bias] = &tracked;
        let loss = {
            let stem = images.conv2d(stem, Window::new(3).padding(1), 1);
            let normal;
            (normal, running) = stem.batch_norm_train(scale, shift, &running, 0.1, 1e-5);
            let pooled = normal.relu().max_pool2d(Window::new(3).stride(2).padding(1));
            let features = (pooled.conv2d(block, Window::new(3).padding(1), 1) * 0.25 + pooled).gelu();
            let logits = features.mean_axes(&[2, 3]).dropout(0.2).matmul(&head.transpose(0, 1)) + bias;
            let targets = Tensor::from_integers(&labels, &[items]).one_hot(CLASSES);
            -(logits.log_softmax(1) * targets).sum() / items as f32
        };
        let gradients = loss.backward();
        weights = no_grad(|| {
            std::array::from_fn(|index| {
                let gradient = gradients.get(&tracked[index]).expect("every weight is used");
                momenta[index] = &momenta[index] * 0.9 + gradient;
                &tracked[index] - &momenta[index] * (0.05 / (1 + step) as f32)
            })
        });
        drop(gradients);
        Tensor::evaluate(weights.iter().chain(&momenta).chain([&loss]))?;
        losses.push(loss);
    }
    Ok(Trained {
        losses: losses.iter().map(Tensor::item).collect::<Result<_, _>>()?,
        changes: weights
            .iter()
            .zip(initial)
            .map(|(now, first)| (now - first).to_vec())
            .collect::<Result<_, _>>()?,
        variance: running.variance.to_vec()?,
    })
}

fn steps_of_a_residual_network(trial: &Trial) {
    trial.case("six steps", train, |device, expected| {
        let actual = train()?;
        // Rounding to `bf16` moves some winners of the pool, and their gradients with them.
        let [forward, backward] =
            if device.precision() == Precision::F32 { [1e-5, 1e-3] } else { [5e-3, 5e-2] };
        let error = relative_error(&actual.losses, &expected.losses);
        ensure!(error < forward, "the losses are {:?}, not {:?}", actual.losses, expected.losses);
        let error = relative_error(&actual.variance, &expected.variance);
        ensure!(error < forward, "the running variance has a relative error of {error}");
        for (index, (actual, expected)) in actual.changes.iter().zip(&expected.changes).enumerate() {
            let error = relative_error(actual, expected);
            ensure!(error < backward, "the change of weight {index} has a relative error of {error}");
        }
        Ok(())
    });
}

fn values_cross_between_devices(trial: &Trial) {
    let (floats, bytes) = (Dice::new(2).array(&[2, 5, 3, 4]), Vec::from_iter(0..120));
    // One value in each storage.
    let make = || [floats.tensor(), narrow(&floats.tensor()), Tensor::from_bytes(&bytes, &floats.shape)];
    let double =
        |values: &[Tensor; 3]| Tensor::concatenate(&values.each_ref().map(|value| value * 2.0), 0).to_vec();
    trial.case(
        "there and back",
        || double(&make()),
        |_, expected| {
            let (own, foreign) = (make(), Device::reference().scope(make));
            ensure!(Device::reference().scope(|| double(&own))? == *expected, "values changed as they left");
            ensure!(
                double(&foreign)? == *expected && double(&foreign)? == *expected,
                "values changed as they came"
            );
            Ok(())
        },
    );
}

fn a_bad_index_fails_what_follows_from_it(trial: &Trial) {
    for index in [3, -1, 1 << 24] {
        trial.case(
            &format!("index {index}"),
            || Ok(()),
            |_, ()| {
                let pick =
                    |index: i32| Tensor::arange(3).index_select(0, &Tensor::from_integers(&[1, index], &[2]));
                let (bad, good) = (pick(index), pick(2));
                // A device that does not wait reports it only at the read.
                let _ = Tensor::evaluate([&bad]);
                let later = &bad + 1.0;
                let _ = Tensor::evaluate([&later]);
                ensure!(good.to_vec()? == [1.0, 2.0], "a good index was disturbed");
                let expected = Err(Error::IndexOutOfRange { index: index.into(), size: 3 });
                for read in [later.to_vec(), bad.to_vec(), bad.sum().to_vec()] {
                    ensure!(read == expected, "a read gave {read:?}");
                }
                Ok(())
            },
        );
    }
}

fn a_lack_of_memory_is_an_error(trial: &Trial) {
    trial.case(
        "32 TiB",
        || Ok(()),
        |_, ()| {
            let read = Tensor::rand(&[1 << 22, 1 << 21]).sum().item();
            ensure!(matches!(read, Err(Error::OutOfMemory { .. })), "the read gave {read:?}");
            ensure!(Tensor::arange(4).sum().item()? == 6.0, "the device was left unusable");
            Ok(())
        },
    );
}
