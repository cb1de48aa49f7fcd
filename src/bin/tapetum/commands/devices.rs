//! `tapetum devices`.

use std::fmt;

use clap::Args;
use serde::Serialize;
use tapetum::check::Check;
use tapetum::cuda::Survey;
use tapetum::progress::note;
use tapetum::{Precision, Result};

use crate::flags::{DeviceName, check_progress};
use crate::output::Format;

#[derive(Args)]
pub struct Devices {
    /// Compare every operation and a few training steps with the reference interpreter, in both precisions
    #[arg(long)]
    check: bool,
    /// The device to check; `auto` is every one that can be used
    #[arg(long, value_name = DeviceName::FORMS, default_value = "auto", requires = "check")]
    device: DeviceName,
    /// Check only the groups whose name contains this
    #[arg(long, value_name = "TEXT", requires = "check")]
    only: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Found {
    cpu: String,
    cuda: &'static Survey,
}

impl Devices {
    pub fn run(self) -> Result<()> {
        if !self.check {
            let cpu = DeviceName::Cpu.start(Precision::Mixed, None)?.to_string();
            return self.format.print(&Found { cpu, cuda: Survey::get() });
        }
        let mut devices = Vec::new();
        for name in if self.device == DeviceName::Auto { usable() } else { vec![self.device] } {
            devices.extend([name.start(Precision::Mixed, None)?, name.start(Precision::F32, None)?]);
        }
        let report = Check::new().only(&self.only.unwrap_or_default()).run_with(&devices, check_progress());
        // A closed stdout ends a command quietly, but must not hide a failure.
        let printed = if report.rows.is_empty() { Ok(()) } else { self.format.print(&report) };
        report.verdict()?;
        printed
    }
}

/// The processor, and each GPU that can be used. It says why the others are left out.
fn usable() -> Vec<DeviceName> {
    let survey = Survey::get();
    let works = |index: &usize| {
        survey.usable(*index).inspect_err(|error| note(format_args!("skipped: {error}"))).is_ok()
    };
    let gpus = (0..survey.gpus.len().max(1)).filter(works).map(|index| DeviceName::Cuda(Some(index)));
    [DeviceName::Cpu].into_iter().chain(gpus).collect()
}

impl fmt::Display for Found {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}, which `--device auto` takes", self.cpu)?;
        for (index, gpu) in self.cuda.gpus.iter().enumerate() {
            let ([major, minor], gibibytes) = (gpu.capability, gpu.memory_bytes as f64 / f64::from(1 << 30));
            write!(
                out,
                "\ncuda:{index} ({}, {gibibytes:.0} GiB, compute capability {major}.{minor})",
                gpu.name
            )?;
            if let Some(problem) = &gpu.problem {
                write!(out, " cannot be used: {problem}")?;
            }
        }
        for library in &self.cuda.libraries {
            write!(out, "\n  {:9} {:10} {}", library.name, library.version, library.path.display())?;
        }
        self.cuda.problem.iter().try_for_each(|problem| write!(out, "\nNo GPU can be used: {problem}"))
    }
}
