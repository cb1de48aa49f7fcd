//! Ten whole optimizer steps of a small residual network, against PyTorch and fastai.

use tapetum::nn::{BatchNorm, Conv2d, Freeze, Groups, Linear, Mode, Module, Weights, cross_entropy};
use tapetum::optim::{Adam, AdamW, Optimizer, Sgd, clip_gradient_norm};
use tapetum_tensor::{Device, Precision, Tensor, Window};

use crate::support::{assert_close, bits, cpu, fixture};

type Unit = (Conv2d, BatchNorm);

#[derive(Clone, Module)]
pub struct Network {
    stem: Unit,
    first: Unit,
    second: Unit,
    shortcut: Unit,
    fc: Linear,
}

impl Default for Network {
    fn default() -> Self {
        let unit = |inputs, outputs, kernel, stride| {
            (
                Conv2d::new(inputs, outputs, kernel).stride(stride).padding(kernel / 2).no_bias(),
                BatchNorm::new(outputs),
            )
        };
        Self {
            stem: unit(3, 4, 3, 1),
            first: unit(4, 4, 3, 1),
            second: unit(4, 6, 3, 2),
            shortcut: unit(4, 6, 1, 2),
            fc: Linear::new(6, 3),
        }
    }
}

impl Module for Network {
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        let run = |(convolution, norm): &Unit, input: &Tensor| {
            norm.forward(&convolution.forward(input, mode), mode)
        };
        let hidden = run(&self.stem, input).max_pool2d(Window::new(3).stride(2).padding(1)).relu();
        let hidden = (run(&self.first, &hidden) + hidden).relu();
        let hidden = (run(&self.second, &hidden) + run(&self.shortcut, &hidden)).relu();
        self.fc.forward(&hidden.mean_axes(&[2, 3]), mode)
    }

    fn groups(&self) -> Groups {
        Groups::split_before(["fc"])
    }
}

/// The losses and the final weights, as `train` in `make_nn_fixtures.py` finds them.
fn train(name: &str, optimizer: &mut dyn Optimizer, fixture: &Weights) -> (Tensor, Weights) {
    let mut model = Network::default();
    model.load_weights(&fixture.under("initial")).unwrap();
    match name {
        "fastai_frozen" => model.freeze(Freeze::NormsAdapt),
        "fixed" => model.freeze(Freeze::Fixed),
        _ => {}
    }
    let mut losses = Vec::new();
    for step in 0..10 {
        let rate = 0.02 / (1.0 + step as f64 / 4.0);
        optimizer.set_rates(&[rate / 2.0, rate]);
        optimizer.set_momentum(0.95 - step as f64 / 100.0);
        let logits = model.forward(&(fixture["images"].get(step) / 64.0 - 2.0), Mode::Train);
        let loss = cross_entropy(&logits, &fixture["labels"].get(step));
        // An early read must change nothing, and in particular not move the statistics twice.
        if step % 3 == 1 {
            loss.item().unwrap();
        }
        let gradients = loss.backward();
        let gradients =
            if name == "clipped_nesterov" { clip_gradient_norm(gradients, 1.0) } else { gradients };
        optimizer.step(&mut model, &gradients).unwrap();
        losses.push(loss.detach());
    }
    (Tensor::stack(&losses, 0), model.weights())
}

fn check_every_optimizer(tolerance: f32) {
    let optimizers: [(_, Box<dyn Optimizer>); _] = [
        ("plain_sgd", Box::new(Sgd::new(0.0))),
        ("sgd", Box::new(Sgd::new(0.0).momentum(0.9).weight_decay(0.05))),
        ("clipped_nesterov", Box::new(Sgd::new(0.0).momentum(0.9).nesterov())),
        ("adam", Box::new(Adam::new(0.0).weight_decay(0.05))),
        ("adamw", Box::new(AdamW::new(0.0).weight_decay(0.5))),
        ("fastai", Box::new(Adam::fastai(0.0))),
        ("fastai_frozen", Box::new(Adam::fastai(0.0))),
        ("fixed", Box::new(AdamW::new(0.0))),
    ];
    let fixture = fixture("training");
    for (name, mut optimizer) in optimizers {
        let ((losses, weights), expected) = (train(name, &mut optimizer, &fixture), fixture.under(name));
        assert_close(&format!("{name}: losses"), &losses, &expected["losses"], tolerance);
        for (path, expected) in expected.under("weights") {
            assert_close(&format!("{name}: {path}"), &weights[&path], &expected, tolerance);
        }
    }
}

#[test]
fn the_reference_interpreter_trains_as_pytorch_does() {
    Device::reference().scope(|| check_every_optimizer(1e-6));
}

#[test]
fn the_processor_trains_as_pytorch_does_in_f32() {
    cpu(Precision::F32).scope(|| check_every_optimizer(2e-5));
}

#[test]
fn a_fixed_body_keeps_every_bit() {
    let mut fixture = fixture("training");
    let (_, mut trained) = train("fixed", &mut AdamW::new(0.0), &fixture);
    for weights in [&mut trained, &mut fixture] {
        weights.retain(|name, _| !name.contains("fc."));
    }
    assert_eq!(bits(&trained), bits(&fixture.under("initial")));
}
