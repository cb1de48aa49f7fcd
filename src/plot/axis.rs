//! Where values fall along an axis, and its round-numbered ticks.

/// A linear axis has at most about this many ticks.
const TICKS: f64 = 8.0;

/// Room beyond the extreme values, as a share of their range.
const PADDING: f64 = 0.04;

pub(super) struct Axis {
    /// Both ends, as powers of ten if the axis is logarithmic.
    low: f64,
    high: f64,
    is_logarithmic: bool,
    counts: bool,
}

impl Axis {
    /// An axis that holds all of `values`, which must be finite and, if it is logarithmic, positive.
    pub fn over(values: impl Iterator<Item = f64>, is_logarithmic: bool) -> Self {
        let values: Vec<f64> =
            values.map(|value| if is_logarithmic { value.log10() } else { value }).collect();
        let low = values.iter().copied().reduce(f64::min).unwrap_or(0.0);
        let high = values.iter().copied().reduce(f64::max).unwrap_or(1.0);
        let padding =
            if high - low > 1e-9 * high.abs() { PADDING * (high - low) } else { 0.1 * high.abs().max(1.0) };
        let counts = values.iter().all(|value| value.fract() == 0.0);
        Self { low: low - padding, high: high + padding, is_logarithmic, counts }
    }

    /// From 0 at the low end to 1 at the high end.
    pub fn place(&self, value: f64) -> f64 {
        ((if self.is_logarithmic { value.log10() } else { value }) - self.low) / (self.high - self.low)
    }

    /// Each tick's place and label.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        let rough = (self.high - self.low) / TICKS;
        let power = 10_f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|digit| digit * power).into_iter().find(|&step| step >= rough);
        let step =
            step.unwrap_or(10.0 * power).max(if self.counts || self.is_logarithmic { 1.0 } else { 0.0 });
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        let multiples = (self.low / step).ceil() as i64..=(self.high / step).floor() as i64;
        let tick = |value: f64| {
            let label =
                if self.is_logarithmic { format!("1e{value}") } else { format!("{value:.decimals$}") };
            ((value - self.low) / (self.high - self.low), label)
        };
        multiples.map(|multiple| tick(multiple as f64 * step)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(values: &[f64], is_logarithmic: bool) -> Vec<String> {
        Axis::over(values.iter().copied(), is_logarithmic)
            .ticks()
            .into_iter()
            .map(|(_, label)| label)
            .collect()
    }

    #[test]
    fn ticks_are_round_numbers() {
        assert_eq!(labels(&[0.71, 0.93], false), ["0.75", "0.80", "0.85", "0.90"]);
        assert_eq!(labels(&[1.0, 2.0, 3.0], false), ["1", "2", "3"]);
        assert_eq!(labels(&[1.0], false), ["1"]);
        assert_eq!(labels(&[1e-4, 0.3], true), ["1e-4", "1e-3", "1e-2", "1e-1"]);
    }
}
