//! What a fit prints.

use super::{Bar, note};
use crate::Result;
use crate::clock::clock;
use crate::data::Problem;
use crate::train::{Callback, Flow, Training, Validation};

/// The data's findings in brief, a bar for each pass over a set, and a row for each epoch.
#[derive(Default)]
pub(crate) struct Console {
    bar: Option<Bar>,
    has_heading: bool,
    has_shown_findings: bool,
}

impl Console {
    /// One for a caller that has printed the data's findings itself.
    pub fn after_findings() -> Self {
        Self { has_shown_findings: true, ..Self::default() }
    }

    fn start(&mut self, training: &Training, verb: &str, items: usize) {
        // The old bar clears its line when it goes, so it must go first.
        self.bar = None;
        let (epoch, total) = training.epoch_of_total();
        self.bar = Some(Bar::new(format!("{verb} {epoch}/{total}"), "images", Some(items as u64)));
    }
}

impl Callback for Console {
    fn before_fit(&mut self, training: &mut Training) -> Result<()> {
        self.has_heading = false;
        if !std::mem::replace(&mut self.has_shown_findings, true)
            && let Ok((loaders, _)) = training.data.image_source()
        {
            Problem::summarise(&loaders.report().problems, 1).into_iter().for_each(note);
        }
        Ok(())
    }

    fn before_epoch(&mut self, training: &mut Training) -> Result<()> {
        self.start(training, "epoch", training.data.train().items());
        Ok(())
    }

    fn after_batch(&mut self, training: &mut Training) -> Result<Flow> {
        if let (Some(bar), Some(step)) = (&mut self.bar, training.recorder.steps.last()) {
            let train = training.data.train();
            bar.remark(format!("(loss {:.4})", step.smoothed_loss));
            bar.reach(train.items().min(training.position.batch * train.batch_size()) as u64);
        }
        Ok(Flow::Continue)
    }

    fn before_validation(&mut self, training: &mut Training) -> Result<()> {
        self.start(training, "validating", training.data.valid().map_or(0, |valid| valid.items()));
        Ok(())
    }

    fn after_validation_batch(&mut self, _: &mut Training, items: usize) -> Result<()> {
        self.bar.iter_mut().for_each(|bar| bar.reach(items as u64));
        Ok(())
    }

    fn after_epoch(&mut self, training: &mut Training, _: Option<&Validation>) -> Result<Flow> {
        self.bar = None;
        let epochs = &training.recorder.epochs;
        let record = epochs.last().expect("the epoch has been recorded");
        let (mut heading, mut row) = ("epoch".to_owned(), format!("{:5}", epochs.len()));
        for (name, score) in &record.scores {
            let width = name.len().max(8);
            heading += &format!("  {name:>width$}");
            row += &if score.abs() < 1e5 {
                format!("  {score:width$.4}")
            } else {
                format!("  {score:width$.2e}")
            };
        }
        if !std::mem::replace(&mut self.has_heading, true) {
            note(format_args!("{heading}  {:>6}", "time"));
        }
        note(format_args!("{row}  {:>6}", clock(record.seconds)));
        Ok(Flow::Continue)
    }
}
