//! `tapetum check`.

use std::fmt;

use clap::Args;
use serde::Serialize;
use tapetum::Result;
use tapetum::data::{Problem, Report};

use crate::flags::TrainingDataFlags;
use crate::output::{Format, one_line};

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    data: TrainingDataFlags,
}

impl Check {
    pub fn run(self) -> Result<()> {
        self.format.print(&Findings(self.data.block().check()?))
    }
}

#[derive(Serialize)]
struct Findings(Report);

impl fmt::Display for Findings {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Report { classes, train_counts, valid_counts, train_items, valid_items, problems, .. } = &self.0;
        writeln!(out, "  train   valid  class")?;
        for ((class, train), valid) in classes.iter().zip(train_counts).zip(valid_counts) {
            writeln!(out, "{train:7} {valid:7}  {}", one_line(class))?;
        }
        writeln!(out, "{train_items:7} {valid_items:7}  in all")?;
        Problem::summarise(problems, usize::MAX)
            .iter()
            .try_for_each(|line| writeln!(out, "{}", one_line(line)))?;
        let Report { left_out, ignored_files, .. } = self.0;
        write!(
            out,
            "problems: {}; left out: {left_out}; files that are not images: {ignored_files}",
            problems.len()
        )
    }
}
