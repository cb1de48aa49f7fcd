//! Compares devices with the reference interpreter: every operation, forward and backward, and a few steps of
//! training. The tests and `tapetum devices --check` both run this.
//!
//! ```
//! use tapetum_tensor::Device;
//! use tapetum_tensor::check::Check;
//!
//! Check::new().only("training").run(&[Device::current()]).verdict()?;
//! # Ok::<(), tapetum_tensor::Error>(())
//! ```

mod convolutions;
mod elementwise;
mod harness;
mod numerics;
mod programs;
mod report;
mod training;

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;

use harness::{Group, Trial};
pub use numerics::fingerprint;
pub use report::{Report, Row, Tally};

use crate::Device;

const AREAS: [(&str, &[Group]); 5] = [
    ("programs", programs::GROUPS),
    ("elementwise", elementwise::GROUPS),
    ("convolutions", convolutions::GROUPS),
    ("numerics", numerics::GROUPS),
    ("training", training::GROUPS),
];

/// Which cases to run. They are seeded, and so the same every time.
#[derive(Clone, Debug)]
pub struct Check {
    only: String,
    every: NonZero<usize>,
}

impl Default for Check {
    fn default() -> Self {
        Self { only: String::new(), every: NonZero::<usize>::MIN }
    }
}

impl Check {
    /// All of them.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the groups whose [name](Row::group) contains `text`.
    pub fn only(self, text: &str) -> Self {
        Self { only: text.into(), ..self }
    }

    /// Keeps one case in `every` of each group, starting with the first.
    pub fn every(self, every: NonZero<usize>) -> Self {
        Self { every, ..self }
    }

    /// Runs the cases on each device, a group on each core.
    pub fn run(&self, devices: &[Device]) -> Report {
        self.run_with(devices, |_, _| {})
    }

    /// Like [`run`](Self::run), but tells `progress` how many groups are done, and of how many, from 0 on.
    pub fn run_with(&self, devices: &[Device], progress: impl Fn(usize, usize) + Sync) -> Report {
        let named = |(area, groups): (&'static str, &'static [Group])| {
            groups.iter().map(move |group| (format!("{area}: {}", group.name.replace('_', " ")), group))
        };
        let groups: Vec<_> =
            AREAS.into_iter().flat_map(named).filter(|(name, _)| name.contains(&self.only)).collect();
        let (next, rows) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let work = || {
            loop {
                let number = next.fetch_add(1, Ordering::Relaxed);
                let Some((name, group)) = groups.get(number) else { return };
                let tallies = Trial::run(group, devices, self.every.get());
                let mut rows = rows.lock().unwrap_or_else(PoisonError::into_inner);
                rows.push((number, Row { group: name.clone(), tallies }));
                progress(rows.len(), groups.len());
            }
        };
        progress(0, groups.len());
        // Even one core gets a new thread, which leaves the caller's random state alone.
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, usize::from).min(groups.len()) {
                scope.spawn(work);
            }
        });
        let mut rows = rows.into_inner().unwrap_or_else(PoisonError::into_inner);
        rows.sort_by_key(|(number, _)| *number);
        let rows = rows.into_iter().map(|(_, row)| row).collect();
        let report = Report { devices: devices.iter().map(Device::to_string).collect(), rows };
        #[cfg(feature = "cuda")]
        for (column, device) in devices.iter().enumerate() {
            let passed = report.rows.iter().all(|row| row.tallies[column].failures.is_empty());
            if !passed || self.only.is_empty() && self.every.get() == 1 {
                device.remember(passed);
            }
        }
        report
    }
}
