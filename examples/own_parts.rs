//! A data set, a module, a metric and a callback of your own. It needs no files: the images are drawn.
//!
//! `cargo run --release --example own_parts`

use tapetum::data::{self, Channels, Dataset, Image, Random, Source};
use tapetum::metrics::{Direction, Predictions};
use tapetum::nn::{ConvLayer, Linear};
use tapetum::prelude::*;
use tapetum::train::{Callback, Flow, Training, Validation};

const SIDE: usize = 16;

/// Noise with one bright row or column.
struct Stripes;

impl Dataset for Stripes {
    fn len(&self) -> usize {
        600
    }

    fn image(&self, index: usize) -> data::Result<Image> {
        let mut random = Random::new(0, 0, index as u64);
        let place = random.up_to(SIDE - 1);
        let is_bright = |pixel: usize| [pixel / SIDE, pixel % SIDE][index % 2] == place;
        let pixels =
            (0..SIDE * SIDE).map(|pixel| if is_bright(pixel) { 255 } else { random.up_to(160) as u8 });
        Image::from_pixels(SIDE, Channels::Grey, pixels.collect())
    }

    fn label(&self, index: usize) -> String {
        ["row", "column"][index % 2].into()
    }
}

#[derive(Clone, Module)]
struct Network {
    features: ConvLayer,
    head: Linear,
}

impl Module for Network {
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        self.head.forward(&self.features.forward(input, mode).max_axes(&[2, 3]), mode)
    }
}

struct WorstLoss;

impl Metric for WorstLoss {
    fn name(&self) -> String {
        "worst_loss".into()
    }

    fn direction(&self) -> Direction {
        Direction::LowerIsBetter
    }

    fn measure(&self, predictions: &Predictions) -> f64 {
        (0..predictions.items()).map(|item| predictions.loss(item)).fold(0.0, f64::max)
    }
}

/// Stops once the training loss is under this.
struct GoodEnough(f64);

impl Callback for GoodEnough {
    fn after_epoch(&mut self, training: &mut Training, _: Option<&Validation>) -> tapetum::Result<Flow> {
        let is_good = training.recorder.last("train_loss").is_some_and(|loss| loss < self.0);
        Ok(if is_good { Flow::Stop } else { Flow::Continue })
    }
}

fn main() -> tapetum::Result<()> {
    let data = DataBlock::new(Source::dataset(Stripes)).channels(Channels::Grey).batch_size(16).load()?;
    let model = Network { features: ConvLayer::new(1, 8, 3), head: Linear::new(8, 2) };
    let learner = Learner::new(TrainingData::standardized(data)?, model);
    let mut learner = learner.metric(Accuracy).metric(WorstLoss).callback(GoodEnough(0.05));
    learner.fit(20, 0.02)?;

    let prediction = learner.classifier()?.predict(&Stripes.image(1001)?)?;
    println!("a new image is a {} ({:.2})", prediction.label, prediction.confidence);
    println!("accuracy {:.4}", Accuracy.measure(&learner.validate()?.predictions));
    Ok(())
}
