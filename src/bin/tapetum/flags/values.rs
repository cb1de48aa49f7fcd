//! Parsers whose refusals say what to give instead.

use std::num::NonZero;
use std::ops::RangeInclusive;
use std::time::Duration;

use tapetum::data::{MAX_SIDE, Size};
use tapetum::recipes::{LearningRate, SMALLEST_SIDE};

/// More threads than this are a mistake, which could use up the system's.
const MOST_THREADS: usize = 1024;

type Parsed<T> = Result<T, String>;

pub fn count(text: &str) -> Parsed<NonZero<usize>> {
    text.parse().map_err(|_| "give a whole number from 1 up".into())
}

pub fn training_batch(text: &str) -> Parsed<usize> {
    within(text, 2..=usize::MAX).ok_or("give 2 or more, since batch norm cannot train on one image".into())
}

pub fn threads(text: &str) -> Parsed<usize> {
    within(text, 1..=MOST_THREADS).ok_or(format!("give a whole number from 1 to {MOST_THREADS}"))
}

pub fn positive(text: &str) -> Parsed<f64> {
    within(text, f64::from(f32::MIN_POSITIVE)..=f32::MAX.into()).ok_or("give a number above 0".into())
}

pub fn share(text: &str) -> Parsed<f64> {
    within(text, 0.0..=1_f64.next_down()).ok_or("give a number from 0 to under 1".into())
}

pub fn probability(text: &str) -> Parsed<f32> {
    within(text, 0.0..=1.0).ok_or("give a number from 0 to 1".into())
}

pub fn rate(text: &str) -> Parsed<LearningRate> {
    match text {
        "auto" => Ok(LearningRate::Auto),
        _ => positive(text).map(LearningRate::Fixed).map_err(|remedy| remedy + ", such as 0.001, or `auto`"),
    }
}

pub fn size(text: &str) -> Parsed<Size> {
    let fits =
        |size: &Size| [size.width, size.height].iter().all(|side| (SMALLEST_SIDE..=MAX_SIDE).contains(side));
    text.parse()
        .ok()
        .filter(fits)
        .ok_or(format!("give sides from {SMALLEST_SIDE} to {MAX_SIDE}, as in 224 or 320x240"))
}

pub fn duration(text: &str) -> Parsed<Duration> {
    let units = [("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    let seconds =
        units.iter().find_map(|(unit, length)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * length));
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("give a number with s, m or h after it, as in 30s or 10m".into())
}

fn within<T: std::str::FromStr + PartialOrd>(text: &str, range: RangeInclusive<T>) -> Option<T> {
    text.parse().ok().filter(|value| range.contains(value))
}
