//! MNIST as tensors in memory: first a loop written by hand, then the same in a learner.
//!
//! `cargo run --release --example digits_from_scratch -- [DATA] [SEED]`, where `DATA` is the folder of idx
//! files. Without it they are downloaded.

use std::time::Instant;

use tapetum::data::Fetcher;
use tapetum::models::SimpleCnn;
use tapetum::prelude::*;

fn main() -> tapetum::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let folder = Fetcher::default().fetch(arguments.next().unwrap_or("mnist".into()))?;
    set_seed(arguments.next().map_or(0, |seed| seed.parse().expect("the seed is a whole number")));

    let read = |part: &str| {
        let file = |name: &str| folder.join(format!("{part}-{name}-ubyte.gz"));
        TensorDataset::idx(file("images-idx3"), file("labels-idx1"))
    };
    let start = Instant::now();
    let (train, valid, reading) = (read("train")?, read("t10k")?, start.elapsed());
    let row = train.get(0).images;
    println!("{row:?} runs from {} to {}, with ink from {:?} on", row.min(), row.max(), row.first_nonzero()?);

    let to_images = |rows: Tensor| rows.reshape(&[Tensor::INFER, 1, 28, 28]);
    let data = TrainingData::tensors(&train.map(to_images), &valid.map(to_images), 64);
    let network = SimpleCnn::new(&[1, 16, 16, 10]).no_bias();

    let (mut model, mut optimizer) = (network.build(), Sgd::new(0.2));
    println!("{model}");
    for epoch in 0..2 {
        for batch in data.train().epoch(epoch) {
            let batch = batch?;
            let loss = cross_entropy(&model.forward(&batch.images, Mode::Train), &batch.labels);
            optimizer.step(&mut model, &loss.backward())?;
        }
        let mut sum = 0.0;
        for batch in valid.map(to_images).loader(128).epoch(0) {
            let batch = batch?;
            let loss = no_grad(|| cross_entropy(&model.forward(&batch.images, Mode::Eval), &batch.labels));
            sum += loss.item()? * batch.items() as f32;
        }
        println!("by hand, epoch {}: validation loss {:.4}", epoch + 1, sum / valid.items() as f32);
    }

    let start = Instant::now();
    let mut learner = Learner::new(data, network.build()).metric(Accuracy);
    for (epochs, rate) in [(1, 0.04), (2, 0.2), (1, 0.04)] {
        learner = learner.optimizer(Sgd::new(rate).momentum(0.9));
        learner.fit(epochs, rate)?;
    }
    println!("reading and the learner's four epochs took {:.2} s", (reading + start.elapsed()).as_secs_f64());
    println!("accuracy {:.4}", Accuracy.measure(&learner.validate()?.predictions));
    Ok(())
}
