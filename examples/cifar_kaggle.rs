//! An entry for Kaggle's CIFAR-10, straight from the competition's archives.
//!
//! `cargo run --release --example cifar_kaggle -- DATA [EPOCHS]`, where `DATA` holds `train.7z`, `test.7z`,
//! `trainLabels.csv` and `sampleSubmission.csv`. It trains twice, by default for 2 epochs, and writes
//! `submission.csv`. The accuracy is the entry's if there is a `testAnswers.csv`, and else the held-out one.

use std::collections::HashSet;
use std::path::PathBuf;

use tapetum::data::{Fetcher, FileIndex, Policy};
use tapetum::models::BodyAndHead;
use tapetum::nn::{AdaptiveAvgPool2d, Flatten, Groups, Init, Linear};
use tapetum::prelude::*;
use tapetum::train::SaveCheckpoints;

fn main() -> tapetum::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let folder = PathBuf::from(arguments.next().expect("give the folder of the competition's files"));
    let epochs = arguments.next().map_or(2, |epochs| epochs.parse().expect("the epochs are a whole number"));
    let pretrained = Pretrained::load("resnet34")?;

    let train = |split: Split| -> tapetum::Result<_> {
        let data = DataBlock::images(folder.join("trainLabels.csv"))
            .images_in(folder.join("train.7z"))
            .split(split)
            .size(224)
            .augment(Augment::none().policy(Policy::Cifar10))
            .batch_size(128)
            .valid_batch_size(256)
            .load()?;
        let linear = Linear::new(pretrained.features(), data.classes().len()).init(Init::XavierUniform);
        let model =
            BodyAndHead::new(pretrained.body(), sequential![AdaptiveAvgPool2d::new(1), Flatten, linear]);
        let rates = [1e-5, 1e-4];
        let mut learner = Learner::new(TrainingData::standardized(data)?, model)
            .optimizer(Adam::new(0.0).weight_decay(5e-4).with_groups(Groups::split_before(["head"]), &rates))
            .metric(Accuracy)
            .train_metrics()
            .callback(SaveCheckpoints::every(10, "checkpoint.safetensors"));
        // For a schedule, give `fit_phases` a `Phase` with `Schedule::Step` or `Schedule::Cosine`.
        learner.fit(epochs, rates)?;
        Ok(learner)
    };
    let mut accuracy = Accuracy.measure(&train(Split::random(0.1))?.validate()?.predictions);

    let classifier = train(Split::none())?.classifier()?;
    let test = Fetcher::default().fetch(folder.join("test.7z"))?;
    let sample = folder.join("sampleSubmission.csv");
    classifier.submission(sample, &FileIndex::folder(&test)?, 256)?.save("submission.csv")?;

    if folder.join("testAnswers.csv").exists() {
        let answers = DataBlock::images(folder.join("testAnswers.csv")).images_in(test);
        let answers = answers.evaluation(
            &classifier.description().preprocess,
            classifier.classes(),
            &HashSet::new(),
        )?;
        accuracy = Accuracy.measure(classifier.evaluate(&answers.loader)?.predictions());
    }
    println!("accuracy {accuracy:.4}");
    Ok(())
}
