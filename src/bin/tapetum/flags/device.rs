//! Where and how to compute.

use clap::{Args, ValueEnum};
use tapetum::progress::note;
use tapetum::{CpuOptions, Device, Precision, Result};

use super::values;

#[derive(Args)]
#[command(next_help_heading = "Device")]
pub struct DeviceFlags {
    /// Where to compute
    #[arg(long, default_value = "auto")]
    device: Kind,
    /// How exactly to compute
    #[arg(long, default_value = "auto")]
    precision: Exactness,
    /// Threads for computing and loading [default: one for each core]
    #[arg(long, value_name = "N", value_parser = values::threads)]
    threads: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Auto,
    Cpu,
}

#[derive(Clone, Copy, ValueEnum)]
enum Exactness {
    Auto,
    F32,
}

impl DeviceFlags {
    /// Starts the device, and makes it the default.
    pub fn start(&self) -> Result<Device> {
        let precision = match self.precision {
            Exactness::Auto => Precision::Mixed,
            Exactness::F32 => Precision::F32,
        };
        let device = match self.device {
            Kind::Auto | Kind::Cpu => {
                Device::cpu(CpuOptions { threads: self.threads, precision, ..CpuOptions::default() })?
            }
        };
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
