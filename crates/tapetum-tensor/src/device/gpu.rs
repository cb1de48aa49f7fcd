//! NVIDIA GPUs, and the check that guards them.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use tapetum_cpu::{Cpu, CpuOptions, Profile, ProfileRow};
use tapetum_cuda::{Cuda, CudaOptions, LaunchTime};
use tapetum_graph::Error;

use super::{Device, Kind};
use crate::check::Check;

impl Device {
    /// The NVIDIA GPU of this number, in mixed precision, once it has passed the [check](Self::checked).
    ///
    /// ```no_run
    /// tapetum_tensor::Device::cuda(0)?.set_default();
    /// # Ok::<(), tapetum_tensor::Error>(())
    /// ```
    pub fn cuda(index: usize) -> Result<Self, Error> {
        Self::unchecked_cuda(CudaOptions { index, ..CudaOptions::default() }, None)?.checked(|_, _| {})
    }

    /// An NVIDIA GPU that nothing has vouched for, with `threads` to load its batches, or one for each core.
    pub fn unchecked_cuda(options: CudaOptions, threads: Option<usize>) -> Result<Self, Error> {
        let cuda = Cuda::new(options)?;
        let loaders = Cpu::new(CpuOptions { threads, ..CpuOptions::default() })?;
        Ok(Self(Kind::Cuda(Arc::new(cuda), Arc::new(loaders))))
    }

    /// The same device, or an error if it is a GPU that fails the [`Check`]. A pass is remembered until the
    /// program, the GPU or its libraries change. `progress` is that of [`Check::run_with`].
    pub fn checked(self, progress: impl Fn(usize, usize) + Sync) -> Result<Self, Error> {
        let needs_check = matches!(&self.0, Kind::Cuda(cuda, _) if !cuda.avoids().check);
        if needs_check && !self.verdict_path().is_some_and(|path| path.exists()) {
            Check::new().run_with(std::slice::from_ref(&self), progress).verdict()?;
        }
        Ok(self)
    }

    /// Notes the outcome of a whole check. If that cannot be written, the check runs again.
    pub(crate) fn remember(&self, passed: bool) {
        let Some(path) = self.verdict_path() else { return };
        let _ = match path.parent().filter(|_| passed) {
            Some(folder) => fs::create_dir_all(folder).and_then(|()| fs::write(&path, self.to_string())),
            None => fs::remove_file(path),
        };
    }

    fn verdict_path(&self) -> Option<PathBuf> {
        if let Kind::Cuda(cuda, _) = &self.0 { cuda.verdict_path() } else { None }
    }
}

pub(super) fn profile<R>(cuda: &Cuda, body: impl FnOnce() -> R) -> (R, Profile) {
    cuda.start_profile();
    let result = body();
    let row = |(name, LaunchTime { calls, seconds, flops, bytes })| ProfileRow {
        name,
        calls,
        seconds,
        flops,
        bytes,
    };
    (result, Profile { rows: cuda.finish_profile().into_iter().map(row).collect() })
}
