//! How the learning rate and the momentum move during a phase.

use std::f64::consts::PI;

use serde::Serialize;

/// fastai's `div_final`: cosine schedules end at the peak divided by this.
const END_DIVISOR: f64 = 1e5;

/// One-cycle momentum at both ends, and at the peak of the rate.
const MOMENTUM: [f64; 2] = [0.95, 0.85];

/// The course of the learning rate, as a share of its peak. It is applied before each step, so a phase starts
/// at its beginning and never quite reaches its end.
///
/// ```
/// use tapetum::train::Schedule;
///
/// assert_eq!(Schedule::ONE_CYCLE.share(1.0, 4), 1.0);
/// assert_eq!(Schedule::Step { epochs: 2, factor: 0.5 }.share(4.5, 10), 0.25);
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Schedule {
    /// The peak throughout.
    Constant,
    /// Half a cosine up to the peak and another down to 1e-5 of it, while momentum goes from 0.95 to 0.85
    /// and back.
    OneCycle {
        /// The share of the phase before the peak: fastai's `pct_start`.
        rise: f64,
        /// The first rate is the peak divided by this: fastai's `div`.
        start_divisor: f64,
    },
    /// The peak, then half a cosine down to 1e-5 of it.
    FlatCosine {
        /// The share of the phase at the peak.
        flat: f64,
    },
    /// Half a cosine from the peak down to zero: PyTorch's `CosineAnnealingLR`, applied at each step.
    Cosine,
    /// PyTorch's `StepLR`.
    Step {
        /// The rate changes after every this many epochs.
        epochs: usize,
        /// What it is multiplied by.
        factor: f64,
    },
    /// Your own function from the finished share of the phase to a share of the peak.
    Custom(#[serde(skip)] fn(f64) -> f64),
}

impl Schedule {
    /// fastai's `fit_one_cycle`.
    pub const ONE_CYCLE: Self = Self::OneCycle { rise: 0.25, start_divisor: 25.0 };

    /// fastai's `fit_flat_cos`.
    pub const FLAT_COSINE: Self = Self::FlatCosine { flat: 0.75 };

    /// The rate as a share of the peak, when `done` of a phase's `epochs` are finished.
    pub fn share(&self, done: f64, epochs: usize) -> f64 {
        let time = done / epochs as f64;
        match *self {
            Self::Constant => 1.0,
            Self::OneCycle { rise, start_divisor } => {
                two_legs([1.0 / start_divisor, 1.0, 1.0 / END_DIVISOR], rise, time)
            }
            Self::FlatCosine { flat } => two_legs([1.0, 1.0, 1.0 / END_DIVISOR], flat, time),
            Self::Cosine => cosine(1.0, 0.0, time),
            Self::Step { epochs, factor } => factor.powf((done / epochs as f64).floor()),
            Self::Custom(share) => share(time),
        }
    }

    /// The momentum at that time, or `None` if the optimizer keeps its own.
    pub fn momentum(&self, done: f64, epochs: usize) -> Option<f64> {
        let [high, low] = MOMENTUM;
        match *self {
            Self::OneCycle { rise, .. } => Some(two_legs([high, low, high], rise, done / epochs as f64)),
            _ => None,
        }
    }
}

fn two_legs([start, middle, end]: [f64; 3], turn: f64, time: f64) -> f64 {
    if time < turn {
        cosine(start, middle, time / turn)
    } else {
        cosine(middle, end, (time - turn) / (1.0 - turn))
    }
}

fn cosine(from: f64, to: f64, time: f64) -> f64 {
    from + (to - from) * (1.0 - (PI * time).cos()) / 2.0
}
