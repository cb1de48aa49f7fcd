//! Times the library on work that the command line does not reach. `compare.py` runs it beside PyTorch.
//!
//! ```text
//! cargo bench --bench library -- step train|predict BATCH WIDTH HEIGHT THREADS
//! cargo bench --bench library -- loader FOLDER
//! ```

use std::time::Instant;

use serde_json::json;
use tapetum::CpuOptions;
use tapetum::data::device_workers;
use tapetum::nn::{AdaptiveAvgPool2d, ConvLayer, Flatten, Linear, Sequential};
use tapetum::prelude::*;

/// No vector width divides any of these.
const WIDTHS: [usize; 4] = [27, 45, 83, 150];
const CLASSES: usize = 37;
const WARM_UP_STEPS: usize = 2;
const STEPS: usize = 5;

/// A module of a user's own. `peers/own_module.py` has the same.
#[derive(Clone, Module)]
struct Stage {
    halve: ConvLayer,
    first: ConvLayer,
    second: ConvLayer,
}

impl Module for Stage {
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        let input = self.halve.forward(input, mode);
        self.second.forward(&self.first.forward(&input, mode), mode) * 0.5 + input
    }
}

fn network() -> Sequential {
    let stage = |(inputs, width)| Stage {
        halve: ConvLayer::new(inputs, width, 3).stride(2),
        first: ConvLayer::new(width, width, 3),
        second: ConvLayer::new(width, width, 3),
    };
    let stages = Sequential::from_iter([3].into_iter().chain(WIDTHS).zip(WIDTHS).map(stage));
    stages.then(AdaptiveAvgPool2d::new(1)).then(Flatten).then(Linear::new(WIDTHS[3], CLASSES))
}

fn step(is_training: bool, [batch, width, height, threads]: [usize; 4]) -> tapetum::Result<()> {
    Device::cpu(CpuOptions { threads: Some(threads), ..CpuOptions::default() })?.set_default();
    let (mut model, mut optimizer) = (network(), AdamW::new(1e-3));
    let images = Tensor::randn(&[batch, 3, height, width]);
    let labels = Tensor::from_integers(&Vec::from_iter((0..batch).map(|item| item % CLASSES)), &[batch]);
    let mut seconds = Vec::new();
    for _ in 0..WARM_UP_STEPS + STEPS {
        let start = Instant::now();
        if is_training {
            let loss = cross_entropy(&model.forward(&images, Mode::Train), &labels);
            optimizer.step(&mut model, &loss.backward())?;
            loss.item()?;
        } else {
            no_grad(|| cross_entropy(&model.forward(&images, Mode::Eval), &labels)).item()?;
        }
        seconds.push(start.elapsed().as_secs_f64());
    }
    seconds[WARM_UP_STEPS..].sort_by(f64::total_cmp);
    println!("{}", json!({ "images_per_second": batch as f64 / seconds[WARM_UP_STEPS + STEPS / 2] }));
    Ok(())
}

/// The first epoch includes reading and checking every file.
fn loader(folder: &str) -> tapetum::Result<()> {
    let mut start = Instant::now();
    let augment = Augment::standard().min_scale(0.75);
    let block = DataBlock::images(folder).split(Split::none()).size(224).augment(augment);
    let train = block.batch_size(8).workers(device_workers()).load()?.train;
    let mut rates = Vec::new();
    for epoch in 0..2 {
        let images = train.epoch(epoch).map(|batch| Ok(batch?.len())).sum::<tapetum::Result<usize>>()?;
        rates.push(images as f64 / start.elapsed().as_secs_f64());
        start = Instant::now();
    }
    println!("{}", json!({ "first_epoch": rates[0], "later_epoch": rates[1] }));
    Ok(())
}

fn main() -> tapetum::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["loader", folder] => loader(folder),
        ["step", mode @ ("train" | "predict"), batch, width, height, threads] => step(
            mode == "train",
            [batch, width, height, threads].map(|size| size.parse().expect("a whole number")),
        ),
        [] => step(true, [16, 160, 96, Device::current().threads()]),
        _ => panic!("give `step train|predict BATCH WIDTH HEIGHT THREADS` or `loader FOLDER`"),
    }
}
