//! Learning rates for the groups of a model.

use std::ops::{Range, RangeTo};

use serde::Serialize;

use crate::Result;
use crate::error::require;

/// The peak learning rate of each parameter group, from the input end to the head.
///
/// ```
/// use tapetum::train::Rates;
///
/// assert_eq!(Rates::from(0.5).spread(3)?, [0.5, 0.5, 0.5]);
/// assert_eq!(Rates::from(..0.5).spread(3)?, [0.05, 0.05, 0.5]);
/// assert_eq!(Rates::from(0.125..0.5).spread(3)?, [0.125, 0.25, 0.5]);
/// assert_eq!(Rates::from([0.1, 0.5]).spread(2)?, [0.1, 0.5]);
/// # Ok::<(), tapetum::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Rates {
    /// One rate for all. Converts from a number.
    Uniform(f64),
    /// This rate for the last group and a tenth of it for the others. Converts from `..rate`.
    UpTo(f64),
    /// Evenly spaced on a logarithmic scale, both ends included. Converts from `first..last`.
    Between(f64, f64),
    /// One for each group. Converts from an array.
    Each(Vec<f64>),
}

impl Rates {
    /// One rate for each of `groups` groups. A lone group counts as the last.
    pub fn spread(&self, groups: usize) -> Result<Vec<f64>> {
        let ending_in = |last: f64, earlier: &dyn Fn(f64) -> f64| -> Vec<f64> {
            (1..groups).map(|group| earlier((group - 1) as f64 / (groups - 1) as f64)).chain([last]).collect()
        };
        let rates = match *self {
            Self::Uniform(rate) => vec![rate; groups],
            Self::UpTo(last) => ending_in(last, &|_| last / 10.0),
            Self::Between(first, last) => ending_in(last, &|place| first * (last / first).powf(place)),
            Self::Each(ref rates) => rates.clone(),
        };
        require(rates.len() == groups, || {
            format!(
                "there are {} learning rates for {groups} parameter groups; give one for each",
                rates.len()
            )
        })?;
        let usable = rates.iter().all(|rate| (0.0..f64::from(f32::MAX)).contains(rate));
        require(usable && rates.iter().any(|&rate| rate > 0.0), || {
            format!(
                "nothing can be learned at the rates {rates:?}; give a positive learning rate, such as 0.001"
            )
        })?;
        Ok(rates)
    }
}

impl From<f64> for Rates {
    fn from(rate: f64) -> Self {
        Self::Uniform(rate)
    }
}

impl From<RangeTo<f64>> for Rates {
    fn from(range: RangeTo<f64>) -> Self {
        Self::UpTo(range.end)
    }
}

impl From<Range<f64>> for Rates {
    fn from(range: Range<f64>) -> Self {
        Self::Between(range.start, range.end)
    }
}

impl<const GROUPS: usize> From<[f64; GROUPS]> for Rates {
    fn from(rates: [f64; GROUPS]) -> Self {
        Self::Each(rates.into())
    }
}
