//! Times loading a data set, and then each kind of augmentation on its cached pixels.
//!
//! `cargo run --release -p tapetum-data --example throughput -- DATA [SIZE [THREADS]]`

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use tapetum_data::{Augment, DataBlock, Loader, Policy, Problem, Size, Threads};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let mut block = DataBlock::images(arguments.next().ok_or("usage: throughput DATA [SIZE [THREADS]]")?);
    if let Some(size) = arguments.next() {
        block = block.size(size.parse::<Size>()?);
    }
    if let Some(threads) = arguments.next() {
        block = block.workers(Arc::new(Threads::new(threads.parse()?)));
    }

    let recipes = [
        ("standard", Augment::standard().min_scale(0.75)),
        ("pad and crop", Augment::pad_crop(3)),
        ("resized crop", Augment::random_resized_crop()),
        ("AutoAugment", Augment::none().policy(Policy::Cifar10)),
    ];
    for (number, (name, augment)) in recipes.into_iter().enumerate() {
        let start = Instant::now();
        let data = block.clone().augment(augment).load()?;
        if number == 0 {
            let (report, seconds) = (data.report(), start.elapsed().as_secs_f64());
            let mebibytes = data.train.cache_usage().memory >> 20;
            println!(
                "{} + {} images loaded in {seconds:.2} s, {mebibytes} MiB cached",
                report.train_items, report.valid_items
            );
            Problem::summarise(&report.problems, 2).iter().for_each(|line| println!("{line}"));
            data.valid.iter().try_for_each(|valid| time_epoch("validation", valid))?;
        }
        time_epoch(name, &data.train)?;
    }
    Ok(())
}

fn time_epoch(name: &str, loader: &Loader) -> tapetum_data::Result<()> {
    let start = Instant::now();
    let images = loader.epoch(0).map(|batch| Ok(batch?.len())).sum::<tapetum_data::Result<usize>>()?;
    println!("{name:<14}{:>9.2} µs an image", start.elapsed().as_secs_f64() * 1e6 / images as f64);
    Ok(())
}
