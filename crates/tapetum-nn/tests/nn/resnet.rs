//! ResNets against timm's.

use tapetum::models::{Architecture, Pretrained};
use tapetum::nn::Mode;
use tapetum_tensor::{Precision, Tensor, no_grad};

use crate::support::{assert_close, cpu, fixture, make_up_weights, noise};

const NAMES: [&str; 3] = ["resnet18", "resnet34", "resnet50"];

/// Overlapping discs with some grain, as in `make_resnet_fixtures.py`.
fn photo(seed: u32, size: usize) -> Tensor {
    let mut pixels = vec![0.0; 3 * size * size];
    for (position, disc) in noise(seed, 400 * 6).chunks(6).enumerate() {
        let [row, column] = [0, 1].map(|axis| (disc[axis] * size as f32) as usize);
        let radius = 8 * size / (position + 4);
        let inside = |at: &usize| {
            (at / size).abs_diff(row).pow(2) + (at % size).abs_diff(column).pow(2) <= radius.pow(2)
        };
        for at in (0..size * size).filter(inside) {
            (0..3).for_each(|channel| {
                pixels[channel * size * size + at] = disc[2] * 0.6 + disc[3 + channel] * 0.3
            });
        }
    }
    let shape = [3, size, size];
    Tensor::new(&pixels, &shape) + Tensor::new(&noise(seed + 100, pixels.len()), &shape) * 0.1
}

fn photos(size: usize) -> Tensor {
    Tensor::stack(&[photo(1, size), photo(2, size)], 0)
}

#[test]
fn resnets_with_made_up_weights_give_timms_logits() {
    cpu(Precision::F32).scope(|| {
        for name in NAMES {
            let mut model = Architecture::named(name).unwrap().untrained(3, 10);
            make_up_weights(&mut model);
            let expected = &fixture("resnet").under(name)["made_up"];
            // Such weights let the activations grow, and errors are relative to the largest.
            let scale = expected.abs().max();
            let logits = no_grad(|| model.forward(&photos(64), Mode::Eval));
            assert_close(name, &(logits / &scale), &(expected / &scale), 1e-5);
        }
    });
}

/// Our logits minus timm's in `f32`.
fn errors(name: &str, precision: Precision) -> Tensor {
    cpu(precision).scope(|| {
        let pretrained = Pretrained::load(name).unwrap();
        let [mean, deviation] =
            [&pretrained.mean, &pretrained.deviation].map(|values| Tensor::new(values, &[3, 1, 1]));
        let images = (photos(224) - mean) / deviation;
        let logits = no_grad(|| pretrained.original().forward(&images, Mode::Eval));
        Tensor::evaluate([&logits]).unwrap();
        logits - &fixture("resnet").under(name)["logits"]
    })
}

#[test]
#[ignore = "needs hub weights"]
fn pretrained_resnets_give_timms_logits_in_f32() {
    for name in NAMES {
        let largest = errors(name, Precision::F32).abs().max().item().unwrap();
        println!("{name}: largest error {largest:.1e}");
        assert!(largest < 1e-3);
    }
}

#[test]
#[ignore = "needs hub weights"]
fn mixed_precision_is_about_as_close_as_pytorchs_bf16() {
    for name in NAMES {
        let ours = errors(name, Precision::Mixed).square().mean().sqrt().item().unwrap();
        let theirs = fixture("resnet").under(name)["bf16_error"].item().unwrap();
        println!("{name}: root mean square error {ours:.4}, PyTorch's {theirs:.4}");
        assert!(ours < 1.25 * theirs);
    }
}
