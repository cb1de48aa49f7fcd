//! Runs pending work.

use std::sync::Arc;

use tapetum_graph::Error;

use super::capture::Capture;
use super::{Node, State};
use crate::Device;

/// Computes `roots`, in one plan for each device that their work was recorded for. After an error
/// they are still pending.
pub(crate) fn evaluate(roots: &[&Arc<Node>]) -> Result<(), Error> {
    let Some(device) = roots.iter().find_map(|root| root.device()) else { return Ok(()) };
    let mut capture = Capture::new(roots, Some(&device));
    while !capture.foreign.is_empty() {
        // One at a time, the earliest first: a later one may depend on work for this device.
        let mut foreign = std::mem::take(&mut capture).foreign;
        foreign.sort_unstable_by_key(|node| node.id);
        foreign.iter().try_for_each(|node| evaluate(&[node]))?;
        capture = Capture::new(roots, Some(&device));
    }
    let inputs = capture.inputs.iter().map(|input| input.buffer()).collect::<Result<Vec<_>, _>>()?;
    let buffers = device.backend().run(&capture.graph, &inputs, &capture.scalars)?;
    for (node, buffer) in capture.outputs.iter().zip(buffers) {
        let finished = std::mem::replace(&mut *node.state(), State::Ready(buffer));
        // Dropped after the lock is, since this frees the whole history of the node.
        drop(finished);
    }
    Ok(())
}

impl Node {
    /// The device that will compute it, if it is pending.
    pub fn device(&self) -> Option<Device> {
        match &*self.state() {
            State::Pending(pending) => Some(pending.device.clone()),
            _ => None,
        }
    }
    /// The value of a node that has been evaluated.
    pub fn buffer(&self) -> Result<Arc<dyn tapetum_graph::Buffer>, Error> {
        match &*self.state() {
            State::Ready(buffer) => Ok(buffer.clone()),
            _ => Err(Error::Invalid(
                "a value was read while tracing, so the result would hold for one input only; \
                 use tensor operations such as `select` in place of the read"
                    .into(),
            )),
        }
    }
}
