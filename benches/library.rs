//! Times the library on work that the command line does not reach. `compare.py` runs it beside PyTorch.
//!
//! ```text
//! cargo bench --bench library -- step train|predict BATCH WIDTH HEIGHT THREADS
//! cargo bench --bench library -- loader FOLDER
//! cargo bench --bench library -- callers ARCH SIZE
//! cargo bench --bench library -- save ARCH SIZE FILE
//! ```

use std::collections::BTreeSet;
use std::time::Instant;

use serde_json::json;
use tapetum::data::{Channels, Classes, Image, Preprocess, Random, device_workers};
use tapetum::models::Architecture;
use tapetum::nn::{AdaptiveAvgPool2d, ConvLayer, Flatten, Linear, Sequential};
use tapetum::prelude::*;
use tapetum::{CpuOptions, Description};

/// No vector width divides any of these.
const WIDTHS: [usize; 4] = [27, 45, 83, 150];
const CLASSES: usize = 37;
const WARM_UP_STEPS: usize = 2;
const STEPS: usize = 31;

/// The batch sizes that each caller goes through. Most requests to a server are for one image.
const MIXED_BATCHES: [usize; 8] = [1, 1, 2, 1, 4, 1, 8, 16];
const ROUNDS: usize = 4;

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

/// A classifier with random weights, for square images.
fn untrained(architecture: &str, size: usize) -> tapetum::Result<Classifier> {
    let classes = Classes::new((0..CLASSES).map(|class| class.to_string()))?;
    let description = Description::new(classes, Preprocess::new(size), Normalization::imagenet());
    Classifier::new(&Architecture::named(architecture)?.untrained(3, CLASSES), description)
}

/// The latency of one shared classifier with one caller and with eight, each of which calls again as soon as it has
/// its answer. Then the peak memory as it meets more and more batch sizes.
fn callers(architecture: &str, size: usize) -> tapetum::Result<()> {
    let classifier = untrained(architecture, size)?;
    let mut pixels = vec![0; 3 * size * size];
    Random::new(0, 0, 0).fill(&mut pixels);
    let images = vec![Image::from_pixels(size, Channels::Rgb, pixels)?; 200];
    let call = |&batch: &usize| {
        let start = Instant::now();
        classifier.predict_batch(&images[..batch]).expect("the images are valid");
        (batch, 1e3 * start.elapsed().as_secs_f64())
    };
    let calls = |caller: usize| {
        Vec::from_iter(MIXED_BATCHES.iter().cycle().skip(caller).take(ROUNDS * MIXED_BATCHES.len()).map(call))
    };
    calls(0);
    for callers in [1, 8] {
        let start = Instant::now();
        let timed: Vec<(usize, f64)> = std::thread::scope(|scope| {
            let threads = Vec::from_iter((0..callers).map(|caller| scope.spawn(move || calls(caller))));
            threads.into_iter().flat_map(|thread| thread.join().expect("no caller panics")).collect()
        });
        let rate = timed.iter().map(|call| call.0).sum::<usize>() as f64 / start.elapsed().as_secs_f64();
        for batch in BTreeSet::from(MIXED_BATCHES) {
            let mut times = Vec::from_iter(timed.iter().filter(|call| call.0 == batch).map(|call| call.1));
            times.sort_by(f64::total_cmp);
            let (median, longest) = (times[times.len() / 2], times[times.len() - 1]);
            println!(
                "{}",
                json!({ "callers": callers, "batch": batch, "median_ms": median, "longest_ms": longest })
            );
        }
        println!("{}", json!({ "callers": callers, "images_per_second": rate }));
    }
    for batches in [vec![64, 64], Vec::from_iter(1..64), Vec::from_iter((65..=images.len()).step_by(15))] {
        batches.iter().for_each(|batch| _ = call(batch));
        // Linux alone has this file.
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).map(str::trim);
        println!(
            "{}",
            json!({ "batches_from": batches[0], "to": batches[batches.len() - 1], "peak_memory": peak })
        );
    }
    Ok(())
}

fn main() -> tapetum::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let number = |text: &str| text.parse().expect("a whole number");
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["loader", folder] => loader(folder),
        ["callers", architecture, size] => callers(architecture, number(size)),
        ["save", architecture, size, file] => untrained(architecture, number(size))?.save(file),
        ["step", mode @ ("train" | "predict"), batch, width, height, threads] => {
            step(mode == "train", [batch, width, height, threads].map(number))
        }
        [] => step(true, [16, 160, 96, Device::current().threads()]),
        _ => panic!("give one of the commands at the top of benches/library.rs"),
    }
}
