//! Where and how to compute.

use std::str::FromStr;
use std::sync::Mutex;

use clap::{Args, ValueEnum};
use tapetum::cuda::Survey;
use tapetum::progress::{Bar, note};
use tapetum::{CpuOptions, CudaOptions, Device, Precision, Result, Team};

use super::values;

#[derive(Args)]
#[command(next_help_heading = "Device")]
pub struct DeviceFlags {
    /// Where to compute
    #[arg(long, value_name = DeviceName::FORMS, default_value = "auto")]
    device: DeviceName,
    /// How exactly to compute
    #[arg(long, default_value = "auto")]
    precision: Exactness,
    /// Threads for computing and loading [default: one for each core]
    #[arg(long, value_name = "N", value_parser = values::threads)]
    threads: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DeviceName {
    Auto,
    Cpu,
    Cuda(Option<usize>),
}

impl DeviceName {
    pub const FORMS: &str = "auto|cpu|cuda[:N]";

    /// Starts the device. A GPU has not been checked yet.
    pub fn start(self, precision: Precision, threads: Option<usize>) -> Result<Device> {
        Ok(match self {
            Self::Auto | Self::Cpu => {
                Device::cpu(CpuOptions { threads, precision, ..CpuOptions::default() })?
            }
            Self::Cuda(index) => {
                // Slurm may show each process only its own GPU.
                let index =
                    index.unwrap_or_else(|| Team::current().local_rank() % Survey::get().gpus.len().max(1));
                Device::unchecked_cuda(CudaOptions { index, precision, ..CudaOptions::default() }, threads)?
            }
        })
    }
}

impl FromStr for DeviceName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(None)),
            _ => (text
                .strip_prefix("cuda:")
                .and_then(|index| index.parse().ok())
                .map(|index| Self::Cuda(Some(index))))
            .ok_or("give auto, cpu, cuda, or a GPU's number as in cuda:1"),
        }
    }
}

/// Shows how far a check of devices has come.
pub fn check_progress() -> impl Fn(usize, usize) + Sync {
    let bar = Mutex::new(None);
    move |done, total| {
        let mut bar = bar.lock().expect("showing progress does not panic");
        let begin = || Bar::new("Checking the device", "groups", Some(total as u64));
        bar.get_or_insert_with(begin).reach(done as u64);
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Exactness {
    Auto,
    F32,
}

impl DeviceFlags {
    /// Starts the device, checks it if it is a GPU, and makes it the default.
    pub fn start(&self) -> Result<Device> {
        let precision = match self.precision {
            Exactness::Auto => Precision::Mixed,
            Exactness::F32 => Precision::F32,
        };
        let device = self.device.start(precision, self.threads)?.checked(check_progress())?;
        if self.device == DeviceName::Auto && Survey::is_worthwhile() {
            note(format_args!(
                "Computing on {device}. The GPU back end is unproven, so it takes `--device cuda`."
            ));
        }
        device.set_default();
        Ok(device)
    }
}

#[derive(Args)]
pub struct ProfileFlag {
    /// Print the time, arithmetic and memory traffic of each operation on stderr
    #[arg(long, help_heading = "Device")]
    profile: bool,
}

impl ProfileFlag {
    pub fn around<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.profile {
            return work();
        }
        let (result, profile) = Device::current().profile(work);
        result.inspect(|_| note(profile))
    }
}
