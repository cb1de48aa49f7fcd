//! Loading on the threads that train.

use std::sync::Arc;

use super::Workers;
use crate::Device;

struct DeviceWorkers(Device);

impl Workers for DeviceWorkers {
    fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        self.0.parallel(tasks, task);
    }
}

/// The [current device](Device::current)'s threads, so that loading and training never fight for a core.
pub fn device_workers() -> Arc<dyn Workers> {
    Arc::new(DeviceWorkers(Device::current()))
}
