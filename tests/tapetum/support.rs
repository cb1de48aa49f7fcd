//! Small data that a model learns in a few steps.

use std::cell::RefCell;
use std::fs;
use std::path::Path;
use std::rc::Rc;

use tapetum::data::{Channels, DataLoaders, Image, Random, Source};
use tapetum::nn::{BatchNorm, ConvLayer, Dropout, Flatten, Groups, Linear, Relu, Sequential};
use tapetum::prelude::*;
use tapetum::train::{Callback, Flow, Training};

pub const COLOURS: [&str; 3] = ["blue", "green", "red"];

/// Three layers in three groups, with a norm and dropout, so that modes and freezing matter.
#[derive(Clone, Module)]
pub struct Layers {
    pub first: Sequential,
    pub second: Sequential,
    pub head: Linear,
}

impl Module for Layers {
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        self.head.forward(&self.second.forward(&self.first.forward(input, mode), mode), mode)
    }

    fn groups(&self) -> Groups {
        Groups::split_before(["second", "head"])
    }
}

/// Points whose class is their largest coordinate.
pub fn points(items: usize) -> TensorDataset {
    let points = Tensor::randn(&[items, 3]);
    TensorDataset::new(points.clone(), points.argmax(1)).unwrap()
}

/// The same learner each time, with five batches in an epoch.
pub fn point_learner() -> Learner<Layers> {
    set_seed(1);
    let data = TrainingData::tensors(&points(80), &points(50), 16);
    let first = sequential![Linear::new(3, 16), BatchNorm::new(16), Relu];
    let second = sequential![Linear::new(16, 16), Relu, Dropout::new(0.1)];
    Learner::new(data, Layers { first, second, head: Linear::new(16, 3) }).metric(Accuracy).quiet()
}

/// Every weight and statistic, to compare bit for bit.
pub fn values(model: &dyn Module) -> Vec<f32> {
    model.weights().values().flat_map(|weight| weight.to_vec().unwrap()).collect()
}

/// Noise that is brighter in the channels of some [`COLOURS`].
pub fn tinted(colours: &[usize], seed: usize) -> Image {
    let mut random = Random::new(seed as u64, colours.iter().sum::<usize>() as u64, 0);
    let level =
        |byte: usize| random.up_to(120) as u8 + if colours.contains(&(2 - byte % 3)) { 130 } else { 0 };
    Image::from_pixels(12, Channels::Rgb, (0..12 * 12 * 3).map(level).collect()).unwrap()
}

pub fn tinted_block() -> DataBlock {
    let images = (0..90).map(|index| (tinted(&[index % 3], index), COLOURS[index % 3]));
    DataBlock::new(Source::memory(images)).batch_size(8)
}

pub fn image_learner(data: DataLoaders) -> Learner<Sequential> {
    set_seed(1);
    let model = sequential![ConvLayer::new(3, 4, 3).stride(2), Flatten, Linear::new(4 * 6 * 6, 3)];
    Learner::new(TrainingData::standardized(data).unwrap(), model).metric(Accuracy).quiet()
}

/// Class folders below `folder`, with 20 images in each.
pub fn write_tinted(folder: &Path) {
    for (class, name) in COLOURS.iter().enumerate() {
        fs::create_dir_all(folder.join(name)).unwrap();
        for index in 0..20 {
            tinted(&[class], index).save_png(folder.join(format!("{name}/{name}_{index}.png"))).unwrap();
        }
    }
}

pub type Seen<T> = Rc<RefCell<Vec<T>>>;

/// A callback that notes something after each batch.
pub struct Watch<T>(fn(&Training) -> T, Seen<T>);

pub fn watch<T>(look: fn(&Training) -> T) -> (Watch<T>, Seen<T>) {
    let seen = Seen::default();
    (Watch(look, Rc::clone(&seen)), seen)
}

impl<T> Callback for Watch<T> {
    fn after_batch(&mut self, training: &mut Training) -> tapetum::Result<Flow> {
        self.1.borrow_mut().push(self.0(training));
        Ok(Flow::Continue)
    }
}

#[track_caller]
pub fn assert_close(ours: f64, expected: f64, relative: f64) {
    assert!((ours - expected).abs() <= relative * expected.abs(), "{ours} is not {expected}");
}

#[track_caller]
pub fn assert_refused<T>(outcome: tapetum::Result<T>, words: &str) {
    let message = outcome.err().expect("it should be refused").to_string();
    assert!(message.contains(words), "{message}");
}
