//! Pictures of a fit.

use super::{Chart, Figure};
use crate::train::{RateSweep, Recorder, StepRecord};

/// More points than this would not show, and would swell the file.
const MOST_POINTS: usize = 1000;

impl Recorder {
    /// The smoothed training loss at each step, and the validation loss after each epoch.
    pub fn plot_loss(&self) -> Figure {
        let chart = Chart::new("epoch", "loss").line("training", self.over_steps(|step| step.smoothed_loss));
        chart.line("validation", self.curve("valid_loss")).figure()
    }

    /// The metric called `name` after each epoch, for each set that it was taken of.
    ///
    /// If there is none, saving the figure is an error that lists the names.
    pub fn plot_metric(&self, name: &str) -> Figure {
        let (training, validation) = (self.curve(&format!("train_{name}")), self.curve(name));
        let fault = (training.is_empty() && validation.is_empty()).then(|| {
            let scores = self.epochs.last().into_iter().flat_map(|epoch| &epoch.scores);
            let names: Vec<_> = scores.map(|(name, _)| name).collect();
            format!("no epoch has a score called {name:?}; give one of {names:?}")
        });
        Figure {
            fault,
            ..Chart::new("epoch", name).line("training", training).line("validation", validation).figure()
        }
    }

    /// The last group's learning rate at each step.
    pub fn plot_rate(&self) -> Figure {
        Chart::new("epoch", "learning rate").line("last group", self.over_steps(|step| step.rate)).figure()
    }

    /// A value of each step, placed by the epochs finished at its end.
    fn over_steps(&self, value: fn(&StepRecord) -> f64) -> Vec<(f64, f64)> {
        let (mut points, mut start) = (Vec::new(), 0);
        for (index, epoch) in self.epochs.iter().enumerate() {
            let steps = self.steps.get(start..epoch.steps).unwrap_or_default();
            let place = |done: usize| index as f64 + done as f64 / steps.len() as f64;
            points.extend(steps.iter().zip(1..).map(|(step, done)| (place(done), value(step))));
            start = epoch.steps;
        }
        let stride = points.len().div_ceil(MOST_POINTS).max(1);
        points.into_iter().step_by(stride).collect()
    }
}

impl RateSweep {
    /// The loss over the rate, with the four suggestions marked.
    pub fn plot(&self) -> Figure {
        let mut chart =
            Chart::new("learning rate", "loss").logarithmic_x().line("smoothed loss", self.points());
        for (name, rate) in [
            ("valley", self.valley()),
            ("steep", self.steep()),
            ("minimum", self.minimum()),
            ("slide", self.slide()),
        ] {
            let distance = |point: &(f64, f64)| (point.0 / rate).ln().abs();
            let nearest = self.points().min_by(|first, second| distance(first).total_cmp(&distance(second)));
            chart = chart.line(format!("{name} {rate:.1e}"), nearest.map(|(_, loss)| (rate, loss)));
        }
        chart.figure()
    }
}
