//! The curve that the learning-rate finder draws, and the rates that it suggests.

use crate::Result;
use crate::error::require;

/// Suggestions ignore this many points at the end, where the loss has exploded.
const TAIL: usize = 5;

/// [`RateSweep::slide`] compares slopes this many points apart, until they differ by no more than the second.
const SLIDE: (usize, f64) = (15, 0.005);

/// The smoothed loss at rising learning rates, with fastai's four suggestions.
#[derive(Clone, Debug, PartialEq)]
pub struct RateSweep {
    rates: Vec<f64>,
    losses: Vec<f64>,
}

impl RateSweep {
    /// Keeps the part of a sweep that suggestions are drawn from: not the first tenth of its `planned_steps`,
    /// nor the last five `(rate, loss)` points, nor any from the first that is not finite.
    pub fn new(points: &[(f64, f64)], planned_steps: usize) -> Result<Self> {
        let window = points[..points.len().saturating_sub(TAIL)].iter().skip(planned_steps / 10);
        let (rates, losses): (Vec<f64>, Vec<f64>) =
            window.copied().take_while(|(_, loss)| loss.is_finite()).unzip();
        require(rates.len() >= 2, || {
            format!(
                "the rate finder stopped after {} steps, too few to suggest a rate; choose one yourself",
                points.len()
            )
        })?;
        Ok(Self { rates, losses })
    }

    /// Each rate with its loss.
    pub fn points(&self) -> impl Iterator<Item = (f64, f64)> {
        self.rates.iter().copied().zip(self.losses.iter().copied())
    }

    /// A rate half way down the longest descent. This is the one to use by default.
    pub fn valley(&self) -> f64 {
        // The length of the longest strictly falling subsequence that ends at each point.
        let mut lengths: Vec<usize> = Vec::new();
        for loss in &self.losses {
            let higher = lengths.iter().zip(&self.losses).filter(|(_, earlier)| *earlier > loss);
            lengths.push(1 + higher.map(|(&length, _)| length).max().unwrap_or(0));
        }
        let end = position_of_least(lengths.iter().map(|&length| -(length as f64)));
        let length = lengths[end];
        self.rates[(end + length / 3 + length / 6).saturating_sub(length)]
    }

    /// The rate at which the loss falls fastest.
    pub fn steep(&self) -> f64 {
        let pairs = self.losses.windows(2).zip(self.rates.windows(2));
        self.rates
            [position_of_least(pairs.map(|(loss, rate)| (loss[1] - loss[0]) / (rate[1] / rate[0]).ln()))]
    }

    /// A tenth of the rate with the lowest loss.
    pub fn minimum(&self) -> f64 {
        self.rates[position_of_least(self.losses.iter().copied())] / 10.0
    }

    /// The rate at which, coming from the right, the slope stops changing.
    pub fn slide(&self) -> f64 {
        let (distance, threshold) = SLIDE;
        let last = self.losses.len() - 1;
        let slope = |point: usize| {
            let (before, after) = (point.saturating_sub(1), (point + 1).min(last));
            (self.losses[after] - self.losses[before]) / (after - before) as f64
        };
        let first_left = last.saturating_sub(distance);
        let differs = |&left: &usize| (slope(left + last - first_left) - slope(left)).abs() > threshold;
        self.rates[(0..=first_left).rev().take_while(differs).last().unwrap_or(first_left)]
    }
}

/// The first, if several are equal.
fn position_of_least(values: impl Iterator<Item = f64>) -> usize {
    values
        .enumerate()
        .min_by(|first, second| first.1.total_cmp(&second.1))
        .map_or(0, |(position, _)| position)
}
