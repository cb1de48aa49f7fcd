//! Grad-CAM beside PyTorch's. `scripts/make_heat_map_fixtures.py` makes the values, and has the same models.

use tapetum::data::{Channels, Classes, Image, Preprocess, Size};
use tapetum::models::Architecture;
use tapetum::nn::{Conv2d, Flatten, LayerNorm, Linear, Parameter, Weights};
use tapetum::prelude::*;
use tapetum::{CpuOptions, Description, Precision, Window};

use crate::support::{COLOURS, assert_refused, tinted};

const WIDTH: usize = 8;
const SIZE: Size = Size::new(20, 12);

#[derive(Clone, Module)]
struct Convolutional {
    stem: Conv2d,
    branch: Conv2d,
    gate: Conv2d,
    head: Linear,
}

impl Module for Convolutional {
    fn forward(&self, images: &Tensor, mode: Mode) -> Tensor {
        let features = self.stem.forward(images, mode).relu();
        let features = (&features + self.branch.forward(&features, mode)).relu();
        let features = &features * self.gate.forward(&features.mean_keep(&[2, 3]), mode).sigmoid();
        self.head.forward(&nn::ConcatPool2d.forward(&features, mode).flatten(1), mode)
    }
}

#[derive(Clone, Module)]
struct ChannelsLast {
    stem: Conv2d,
    mix: Linear,
    head: Linear,
}

impl Module for ChannelsLast {
    fn forward(&self, images: &Tensor, mode: Mode) -> Tensor {
        let features = self.mix.forward(&self.stem.forward(images, mode).permute(&[0, 2, 3, 1]), mode).gelu();
        self.head.forward(&features.mean_keep(&[1, 2]).flatten(1), mode)
    }
}

#[derive(Clone, Module)]
struct Transformer {
    stem: Conv2d,
    token: Parameter,
    tapped: LayerNorm,
    qkv: Linear,
    head: Linear,
}

impl Module for Transformer {
    fn forward(&self, images: &Tensor, mode: Mode) -> Tensor {
        let patches = self.stem.forward(images, mode).flatten(2).transpose(1, 2);
        let tokens = Tensor::concatenate([&self.token.expand(&[images.size(0), 1, WIDTH]), &patches], 1);
        let all = self.qkv.forward(&self.tapped.forward(&tokens, mode), mode);
        let [query, key, value] = [0, 1, 2].map(|part| all.slice(2, part * WIDTH..(part + 1) * WIDTH));
        let tokens = tokens + query.matmul(&key.transpose(1, 2)).softmax(2).matmul(&value);
        self.head.forward(&tokens.slice(1, ..1).flatten(1), mode)
    }
}

fn classifier(model: &dyn Module, size: impl Into<Size>) -> Classifier {
    let normalization = Normalization { mean: vec![0.5; 3], deviation: vec![0.25; 3] };
    let description = Description::new(Classes::new(COLOURS).unwrap(), Preprocess::new(size), normalization);
    Classifier::new(model, description).unwrap()
}

#[test]
fn heat_maps_are_pytorchs() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/heat_maps.safetensors");
    let fixture = Weights::load(path).unwrap();
    let pixels = Vec::from_iter(fixture["pixels"].to_vec().unwrap().into_iter().map(|level| level as u8));
    let image = |pixels: &[u8]| Image::from_pixels(SIZE, Channels::Rgb, pixels.to_vec()).unwrap();
    let images = Vec::from_iter(pixels.chunks(3 * SIZE.area()).map(image));

    let stem = Conv2d::with_window(3, WIDTH, Window::new(4).stride(4), 1);
    let branch = Conv2d::with_window(WIDTH, WIDTH, Window::new(3).padding(1), 1);
    let (gate, head) = (Conv2d::new(WIDTH, WIDTH, 1), Linear::new(WIDTH, 3));
    let (token, tapped) = (Parameter::new(Tensor::zeros(&[1, 1, WIDTH])), LayerNorm::new(WIDTH));
    let (mix, qkv) = (Linear::new(WIDTH, WIDTH), Linear::new(WIDTH, 3 * WIDTH));
    let models: [(&str, &mut dyn Module); 3] = [
        (
            "convolutional",
            &mut Convolutional { stem: stem.clone(), branch, gate, head: Linear::new(2 * WIDTH, 3) },
        ),
        ("channels_last", &mut ChannelsLast { stem: stem.clone(), mix, head: head.clone() }),
        ("transformer", &mut Transformer { stem, token, tapped, qkv, head }),
    ];
    let exact = Device::cpu(CpuOptions { precision: Precision::F32, ..CpuOptions::default() }).unwrap();
    for (name, model) in models {
        model.load_weights(&fixture.under(name).under("weights")).unwrap();
        let classifier = classifier(model, SIZE);
        for (case, classes) in [("each", Some(&[0, 1, 2][..])), ("likeliest", None)] {
            let maps = exact.scope(|| classifier.heat_maps(&images, classes)).unwrap();
            assert!(maps.iter().all(|map| map.grid == Size::new(5, 3)), "{name}");
            let ours = Tensor::new(&Vec::from_iter(maps.into_iter().flat_map(|map| map.values)), &[3, 15]);
            assert!(ours.all_close(&fixture.under(name)[case], 0.0, 1e-4).unwrap(), "{name}, {case}");
        }
    }
}

#[test]
fn the_overlay_is_brightest_where_the_evidence_is() {
    let grey = Image::from_pixels(32, Channels::Grey, vec![128; 32 * 32]).unwrap();
    let classifier = classifier(&tapetum::models::small_resnet(3, 3), 32);
    let mut map = classifier.heat_map(&grey).unwrap();
    assert_eq!((map.grid, map.class), (Size::from(4), classifier.predict(&grey).unwrap().classes[0]));
    map.values = Vec::from_iter((0..16).map(|place| f32::from(place == 3)));
    let overlay = map.overlay().to_channels(Channels::Grey).into_owned();
    let brightest = overlay.pixels().iter().max().unwrap();
    assert!(overlay.pixels()[31] == *brightest && overlay.pixels()[31 * 32] < brightest / 2);
}

#[test]
fn what_has_no_heat_map_is_refused() {
    let (image, flat) = (tinted(&[0], 0), classifier(&sequential![Flatten, Linear::new(3 * 8 * 8, 3)], 8));
    assert!(!flat.has_heat_maps());
    assert_refused(flat.heat_map(&image), "no grid of features");
    let classifier = classifier(&tapetum::models::small_resnet(3, 3), 16);
    assert_refused(no_grad(|| classifier.heat_map(&image)), "outside `no_grad`");
    assert_refused(classifier.heat_maps(&[image], Some(&[3])), "a number under 3");
}

#[test]
fn each_family_has_its_last_grid_found() {
    for (name, side, places) in [
        ("resnet18", 64, 2),
        ("convnext_tiny", 64, 2),
        ("efficientnet_b0", 64, 2),
        ("mobilenetv3_large_100", 64, 2),
        ("vit_small_patch16_224", 64, 4),
    ] {
        let model = Architecture::named(name).unwrap().untrained(3, 3);
        let maps = classifier(&*model, side).heat_maps(&vec![tinted(&[0], 0); 3], Some(&[0, 1, 2])).unwrap();
        assert_eq!(maps[0].grid, Size::from(places), "{name}");
        assert!(maps.iter().any(|map| map.values.contains(&1.0)), "{name}");
    }
}
