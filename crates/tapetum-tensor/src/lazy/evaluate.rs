//! Runs pending work.

use std::sync::Arc;

use tapetum_graph::Error;

use super::capture::Capture;
use super::{Node, State};

/// Computes `roots` in one plan, on the device that the first pending one was recorded for. After
/// an error they are still pending.
pub(crate) fn evaluate(roots: &[&Arc<Node>]) -> Result<(), Error> {
    let device = roots.iter().find_map(|root| match &*root.state() {
        State::Pending(pending) => Some(pending.device.clone()),
        _ => None,
    });
    let Some(device) = device else { return Ok(()) };
    let capture = Capture::new(roots, true);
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
