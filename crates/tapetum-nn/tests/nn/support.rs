//! Fixtures and comparisons.

use std::fmt::Debug;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use tapetum::nn::{Module, Weights};
use tapetum_tensor::{CpuOptions, Device, Precision, Tensor};

pub fn fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn fixture(name: &str) -> Weights {
    Weights::load(fixture_path(&format!("{name}.safetensors"))).unwrap()
}

pub fn cpu(precision: Precision) -> Device {
    Device::cpu(CpuOptions { precision, ..CpuOptions::default() }).unwrap()
}

/// Each element must be within `tolerance` times one plus its expected size. NaN never is.
#[track_caller]
pub fn assert_close(what: &str, actual: &Tensor, expected: &Tensor, tolerance: f32) {
    assert_eq!(actual.shape(), expected.shape(), "{what}");
    for (ours, theirs) in actual.to_vec().unwrap().into_iter().zip(expected.to_vec().unwrap()) {
        assert!(
            (ours - theirs).abs() <= tolerance * (1.0 + theirs.abs()),
            "{what}: {ours} should be {theirs}"
        );
    }
}

/// The name of each weight, with a hash of its shape and bits.
pub fn bits(weights: &Weights) -> Vec<(String, u64)> {
    let hash = |tensor: &Tensor| {
        let bits = Vec::from_iter(tensor.to_vec().unwrap().into_iter().map(f32::to_bits));
        BuildHasherDefault::<DefaultHasher>::new().hash_one((tensor.shape(), bits))
    };
    weights.iter().map(|(name, tensor)| (name.clone(), hash(tensor))).collect()
}

/// The result must be an error of one line that holds each of `parts`.
#[track_caller]
pub fn assert_error<T: Debug>(result: tapetum::Result<T>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(!message.contains('\n') && parts.iter().all(|part| message.contains(part)), "{message}");
}

/// Numbers from 0 to 1, from a hash of their position, as in `make_model_fixtures.py`.
pub fn noise(seed: u32, count: usize) -> Vec<f32> {
    let mix = |bits: u32| (bits ^ (bits >> 16)).wrapping_mul(0x045D_9F3B);
    let start = seed.wrapping_mul(0x9E37_79B9);
    (0..count as u32).map(|index| (mix(mix(start.wrapping_add(index))) >> 8) as f32 / 16_777_216.0).collect()
}

/// Gives the model weights that depend on nothing but their names and shapes.
pub fn make_up_weights(model: &mut dyn Module) {
    let made_up = model.weights().into_iter().zip(0..).map(|((name, old), seed)| {
        let scale = (12.0 * old.size(0) as f32 / old.elements() as f32).sqrt();
        let spread = |value: f32| if old.rank() == 1 { value + 0.5 } else { (value - 0.5) * scale };
        let values: Vec<_> = noise(seed, old.elements()).into_iter().map(spread).collect();
        (name, Tensor::new(&values, old.shape()))
    });
    model.load_weights(&made_up.collect()).unwrap();
}

/// Overlapping discs with some grain, as in `make_model_fixtures.py`.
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

/// Two of those, as a batch.
pub fn photos(size: usize) -> Tensor {
    Tensor::stack(&[photo(1, size), photo(2, size)], 0)
}
