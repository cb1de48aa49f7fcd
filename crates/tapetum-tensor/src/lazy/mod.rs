//! Recorded work, and how it becomes a graph and then values.

mod capture;
mod evaluate;
mod release;
mod trace;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

pub(crate) use evaluate::evaluate;
pub(crate) use release::release;
use smallvec::SmallVec;
use tapetum_graph::{Buffer, Operation, Signature};
pub use trace::Trace;

use crate::Device;

/// A value, or the promise of one.
pub(crate) struct Node {
    /// Larger than that of every node recorded before it.
    pub id: u64,
    pub signature: Signature,
    state: Mutex<State>,
}

pub(crate) enum State {
    Ready(Arc<dyn Buffer>),
    Scalar(f32),
    Pending(Pending),
    /// Stands for a traced function's argument, and never has a value.
    Placeholder,
}

pub(crate) struct Pending {
    pub operation: Operation,
    pub inputs: SmallVec<[Arc<Node>; 2]>,
    pub device: Device,
    /// Computed by the same plan as this node, if anyone still wants them.
    pub followers: Vec<Weak<Node>>,
}

/// A number larger than any given out before.
pub(crate) fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Node {
    pub fn new(signature: Signature, state: State) -> Arc<Self> {
        Arc::new(Self { id: next_id(), signature, state: Mutex::new(state) })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Ok(State::Pending(pending)) = self.state.get_mut() {
            release(std::mem::take(&mut pending.inputs));
        }
    }
}
