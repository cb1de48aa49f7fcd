//! One slow step.

use std::fmt::{Display, Write as _};
use std::io::Write as _;
use std::time::{Duration, Instant};

use console::{Term, measure_text_width};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::Team;
use crate::clock::clock;

/// Away from a terminal, a line is printed at most this often.
const LINE_INTERVAL: Duration = Duration::from_secs(15);

/// The room for the figures and a remark, and the most for the bar.
const FIGURE_COLUMNS: usize = 54;
const BAR_COLUMNS: usize = 20;

/// Prints a line on standard error. If nobody is listening there, the work still goes on. In a
/// [`Team`], only the leader prints.
pub fn note(line: impl Display) {
    if Team::current().leads() {
        let _ = writeln!(std::io::stderr(), "{line}");
    }
}

/// Shows how far a step has come, its rate and the time left. It disappears when it is dropped.
pub struct Bar {
    bar: ProgressBar,
    unit: &'static str,
    remark: String,
    last_line: Instant,
}

impl Bar {
    /// A bar for `total` things, if that is known, which `unit` names in the plural.
    pub fn new(title: impl Into<String>, unit: &'static str, total: Option<u64>) -> Self {
        let (title, columns) = (title.into(), Term::stderr().size().1.into());
        let style = ProgressStyle::with_template(&template(&title, columns))
            .expect("the template is valid")
            .progress_chars("━╸─");
        let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
        let bar = bar.with_style(style).with_prefix(title).with_finish(ProgressFinish::AndClear);
        Self { bar, unit, remark: String::new(), last_line: Instant::now() }
    }

    /// Sets the text after the figures.
    pub fn remark(&mut self, text: String) {
        self.remark = text;
    }

    /// Moves on to `done` things.
    pub fn reach(&mut self, done: u64) {
        self.bar.set_position(done);
        let status = status(self.unit, done, self.bar.length(), self.bar.per_sec());
        self.bar.set_message(format!("{status} {}", self.remark));
        if self.bar.is_hidden() && self.last_line.elapsed() >= LINE_INTERVAL {
            self.last_line = Instant::now();
            note(format!("{}: {}", self.bar.prefix(), self.bar.message()).trim_end());
        }
    }
}

/// A line that never wraps. As the terminal narrows, the bar gives way first, and then the figures' end.
fn template(title: &str, columns: usize) -> String {
    let title = measure_text_width(title).min(columns / 2);
    match columns.saturating_sub(title + FIGURE_COLUMNS).min(BAR_COLUMNS) {
        0..5 => format!("{{prefix:{title}!}} {{wide_msg}}"),
        bar => format!("{{prefix:{title}!}} {{bar:{bar}.cyan/dim}} {{wide_msg}}"),
    }
}

fn status(unit: &str, done: u64, total: Option<u64>, rate: f64) -> String {
    let mut text = total.map_or(format!("{done} {unit}"), |total| format!("{done}/{total} {unit}"));
    if rate > 0.0 && rate.is_finite() {
        let _ = write!(text, ", {rate:.*}/s", usize::from(rate < 100.0));
        if let Some(total) = total {
            let _ = write!(text, ", {} left", clock(total.saturating_sub(done) as f64 / rate));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_status_gives_the_rate_and_the_time_left() {
        assert_eq!(status("images", 640, Some(5888), 72.04), "640/5888 images, 72.0/s, 1m13s left");
        assert_eq!(status("images", 0, Some(5888), 0.0), "0/5888 images");
        assert_eq!(status("files", 900, None, 450.0), "900 files, 450/s");
        assert_eq!([4.24, 59.7, 4800.0].map(clock), ["4.2s", "1m00s", "1h20m"]);
    }

    #[test]
    fn the_bar_and_then_the_title_give_way_on_a_narrow_terminal() {
        assert_eq!(template("epoch 1/3", 100), "{prefix:9!} {bar:20.cyan/dim} {wide_msg}");
        assert_eq!(template("epoch 1/3", 60), "{prefix:9!} {wide_msg}");
        assert_eq!(template("downloading timm/convnext_tiny.fb_in22k", 60), "{prefix:30!} {wide_msg}");
    }
}
