//! What a check found.

use std::fmt;

use serde::Serialize;

use super::AREAS;
use crate::Error;

/// The failures that are printed for each group and device.
const SHOWN: usize = 3;

/// The outcome of each group of cases on each device. It prints as a table, and then the first failures.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The devices, as they describe themselves.
    pub devices: Vec<String>,
    /// One for each group.
    pub rows: Vec<Row>,
}

/// How one group of cases went.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    /// Its area and its subject, as in `convolutions: pools`.
    pub group: String,
    /// One for each device.
    pub tallies: Vec<Tally>,
}

/// How one group went on one device.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Tally {
    /// The number of cases that ran.
    pub cases: usize,
    /// Each case that failed, with what was wrong.
    pub failures: Vec<String>,
}

impl Report {
    /// An error that names the first failure, if there is any, or if nothing ran.
    pub fn verdict(&self) -> Result<(), Error> {
        if let Some(first) = self.failures().next() {
            let advice = "do not use this device, and report the output of `tapetum devices --check`";
            return Err(Error::Device(format!("the check failed on {first}; {advice}")));
        }
        if self.devices.is_empty() {
            return Err(Error::Device("nothing was checked: no device was selected".into()));
        }
        if self.rows.is_empty() {
            let areas = AREAS.map(|(area, _)| area).join(", ");
            return Err(Error::Device(format!(
                "nothing was checked: no group has that name; try one of {areas}"
            )));
        }
        Ok(())
    }

    fn failures(&self) -> impl Iterator<Item = String> {
        self.rows.iter().flat_map(|row| {
            self.devices.iter().zip(&row.tallies).flat_map(move |(device, tally)| {
                tally
                    .failures
                    .iter()
                    .take(SHOWN)
                    .map(move |failure| format!("{device}, in {}, {failure}", row.group))
            })
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let width = self.rows.iter().map(|row| row.group.len()).max().unwrap_or_default();
        for (column, device) in (1..).zip(&self.devices) {
            writeln!(out, "[{column}] {device}")?;
        }
        write!(out, "\n{:width$}  cases", "")?;
        (1..=self.devices.len()).try_for_each(|column| write!(out, "{:>12}", format!("[{column}]")))?;
        for Row { group, tallies } in &self.rows {
            write!(out, "\n{group:width$}  {:5}", tallies.first().map_or(0, |tally| tally.cases))?;
            for failed in tallies.iter().map(|tally| tally.failures.len()) {
                write!(out, "{:>12}", if failed == 0 { "ok".into() } else { format!("{failed} FAILED") })?;
            }
        }
        self.failures().try_for_each(|failure| write!(out, "\n\n{failure}"))
    }
}

#[cfg(test)]
mod tests {
    use super::super::harness::{Dice, Group, Trial};
    use super::*;
    use crate::Device;

    #[test]
    fn a_device_that_is_slightly_wrong_fails_with_its_case_named() {
        let run = |trial: &Trial| {
            trial.compare("a slip", &[Dice::new(1).array(&[5])], |inputs| {
                &inputs[0] + if Device::current() == Device::reference() { 0.0 } else { 0.02 }
            });
        };
        let devices = [Device::reference(), Device::current()];
        let rows =
            vec![Row { group: "sums".into(), tallies: Trial::run(&Group { name: "", run }, &devices, 1) }];
        let report = Report { devices: vec!["right".into(), "wrong".into()], rows };
        assert!(report.to_string().contains("sums      1          ok    1 FAILED"), "{report}");
        let error = report.verdict().unwrap_err().to_string();
        assert!(
            error.contains("on wrong, in sums, a slip: result 0, element 0") && error.contains("4 more of 5")
        );
    }
}
