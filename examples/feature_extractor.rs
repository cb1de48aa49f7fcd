//! A small head on a fixed ResNet-18, at three learning rates. The body sees each photo once.
//!
//! `cargo run --release --example feature_extractor -- DATA [SEED] [CLASS=NAME]...`, where `DATA` holds
//! `Train/<class>/`, `Validation/<class>/` and perhaps `Test/<class>/`, or is a label table. The pairs pick
//! classes and give them names to display. It writes two pictures.

use tapetum::data::Loader;
use tapetum::nn::{AdaptiveAvgPool2d, Flatten, Linear, Relu};
use tapetum::plot::{self, Chart};
use tapetum::prelude::*;

/// The rate whose accuracy is reported. Picking the best of the three afterwards would flatter it.
const RATE: f64 = 1e-4;

fn main() -> tapetum::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().expect("give the folder that holds Train/ and Validation/");
    set_seed(arguments.next().map_or(0, |seed| seed.parse().expect("the seed is a whole number")));
    let pairs: Vec<String> = arguments.collect();
    let (classes, mut names): (Vec<_>, Vec<_>) =
        pairs.iter().map(|pair| pair.split_once('=').unwrap_or((pair, pair))).unzip();

    let block = DataBlock::images(path).size(244).resize(Resize::Squish).batch_size(16);
    let data = if classes.is_empty() { block } else { block.classes(classes) }.load()?;
    if names.is_empty() {
        names = data.classes().iter().map(String::as_str).collect();
    }
    plot::batch_with_names(&data.train, 9, &names)?.save("samples.png")?;

    let pretrained = Pretrained::load("resnet18")?;
    let body = sequential![pretrained.body(), AdaptiveAvgPool2d::new(1), Flatten];
    let features = |loader: &Loader| {
        TensorDataset::features(&body, &ImageLoader::new(&loader.plain(), (&pretrained).into()))
    };
    let (train, valid) =
        (features(&data.train)?, features(data.valid.as_ref().expect("the split holds some out"))?);
    let test = data.test.as_ref().map(features).transpose()?;

    let (mut chart, mut table, mut accuracy) =
        (Chart::new("epoch", "validation accuracy"), String::new(), 0.0);
    for rate in [1e-5, RATE, 1e-3] {
        let head = sequential![Linear::new(512, 512), Relu, Linear::new(512, names.len())];
        let learner = Learner::new(TrainingData::tensors(&train, &valid, 16), head);
        let mut learner = learner.optimizer(Adam::new(rate)).metric(Accuracy).train_metrics();
        learner.fit(5, rate)?;

        let validation = learner.validate()?;
        let score = Accuracy.measure(&validation.predictions);
        table += &format!("\n{rate:.0e}  {:10.4}  {score:8.4}", validation.loss);
        chart = chart.line(format!("rate {rate:.0e}"), learner.recorder.curve("accuracy"));
        if rate == RATE {
            accuracy = score;
            if let Some(test) = &test {
                println!(
                    "test accuracy {:.4}",
                    Accuracy.measure(&learner.validate_on(&test.loader(32))?.predictions)
                );
            }
        }
    }
    chart.figure().save("rates.png")?;
    println!("rate  valid_loss  accuracy{table}\naccuracy {accuracy:.4}");
    Ok(())
}
