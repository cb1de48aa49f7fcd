//! From five convolutions to a ResNet, on MNIST as PNG files.
//!
//! `cargo run --release --example digits_resnet -- DATA [MODEL] [SEED]`, where `DATA` holds `training/<digit>/`
//! and `testing/<digit>/`, and `MODEL` is `a`, `b` or by default `c`. It writes three pictures.

use tapetum::data::Channels;
use tapetum::nn::{BatchNorm, Conv2d, ConvLayer, Flatten, Relu, Sequential};
use tapetum::plot;
use tapetum::prelude::*;

const WIDTHS: [usize; 6] = [1, 8, 16, 32, 16, 10];

#[derive(Clone, Module)]
struct ResBlock {
    first: ConvLayer,
    second: ConvLayer,
}

impl Module for ResBlock {
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        input + self.second.forward(&self.first.forward(input, mode), mode)
    }
}

/// Each stage halves the image, so that the last leaves one pixel.
fn model(name: &str) -> Sequential {
    let stage = |stage: usize| {
        let (inputs, width, is_last) = (WIDTHS[stage], WIDTHS[stage + 1], stage == 4);
        let halve = || ConvLayer::new(inputs, width, 3).stride(2);
        let keep = || ConvLayer::new(width, width, 3);
        match name {
            "a" => {
                let convolution = Conv2d::new(inputs, width, 3).stride(2).padding(1);
                sequential![convolution, BatchNorm::new(width), (!is_last).then_some(Relu)]
            }
            "b" => sequential![halve()],
            "c" => sequential![halve(), (!is_last).then(|| ResBlock { first: keep(), second: keep() })],
            _ => panic!("the models are a, b and c"),
        }
    };
    Sequential::from_iter((0..5).map(stage)).then(Flatten)
}

fn main() -> tapetum::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let folder = arguments.next().expect("give the folder that holds training/ and testing/");
    let name = arguments.next().unwrap_or("c".into());
    let seed = arguments.next().map_or(0, |seed| seed.parse().expect("the seed is a whole number"));
    set_seed(seed);

    let data = DataBlock::images(folder)
        .label(Label::parent_folder())
        .split(Split::grandparent("training", "testing"))
        .channels(Channels::Grey)
        .augment(Augment::pad_crop(3))
        .batch_size(128)
        .seed(seed)
        .load()?;
    println!("{} classes, in batches of {:?}", data.classes().len(), data.train.one_batch()?.shape);
    plot::item(&data.train, data.train.indices()[0])?.save("digit.png")?;
    plot::batch(&data.train, 16)?.save("digits.png")?;

    let mut learner = Learner::new(TrainingData::standardized(data)?, model(&name)).metric(Accuracy);
    println!("{}", learner.summary()?);
    learner.lr_find()?.plot().save("rates.png")?;
    learner.fit_one_cycle(3, 0.1)?;
    println!("accuracy {:.4}", Accuracy.measure(&learner.validate()?.predictions));
    Ok(())
}
