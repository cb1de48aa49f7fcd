//! Turns recorded nodes into a graph.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tapetum_graph::{Graph, Operation};

use super::{Node, State};
use crate::Device;

/// A node as it was when it was reached; another thread may compute it meanwhile.
struct Reached {
    node: Arc<Node>,
    operation: Operation,
    inputs: SmallVec<[usize; 2]>,
    readers: usize,
    position: Option<usize>,
}

/// The pending work behind some nodes.
#[derive(Default)]
pub(super) struct Capture {
    pub graph: Graph,
    /// The node behind each of the graph's inputs.
    pub inputs: Vec<Arc<Node>>,
    pub scalars: Vec<f32>,
    /// The node behind each of the graph's outputs.
    pub outputs: Vec<Arc<Node>>,
    /// The inputs that are still pending, on another device.
    pub foreign: Vec<Arc<Node>>,
}

#[derive(Default)]
struct Walk {
    reached: Vec<Reached>,
    by_id: FxHashMap<u64, usize>,
}

impl Walk {
    fn reach(&mut self, node: &Arc<Node>) -> usize {
        *self.by_id.entry(node.id).or_insert_with(|| {
            let (node, inputs) = (node.clone(), SmallVec::new());
            self.reached.push(Reached {
                node,
                operation: Operation::Scalar,
                inputs,
                readers: 0,
                position: None,
            });
            self.reached.len() - 1
        })
    }
}

impl Capture {
    /// Captures what `roots` depend on. For a run on `device`, the outputs are every pending node
    /// that something outside still refers to, so that nothing is computed twice. Without a device
    /// they are the roots.
    pub fn new(roots: &[&Arc<Node>], device: Option<&Device>) -> Self {
        let (mut capture, keep_live) = (Self::default(), device.is_some());
        let mut walk = Walk::default();
        let roots: Vec<_> = roots.iter().map(|root| walk.reach(root)).collect();
        let mut next = 0;
        while let Some(node) = walk.reached.get(next).map(|reached| reached.node.clone()) {
            walk.reached[next].operation = match &*node.state() {
                State::Pending(pending) if device.is_some_and(|device| *device != pending.device) => {
                    capture.foreign.push(node.clone());
                    Operation::Input(node.signature.clone())
                }
                State::Pending(pending) => {
                    for input in &pending.inputs {
                        let input = walk.reach(input);
                        walk.reached[input].readers += 1;
                        walk.reached[next].inputs.push(input);
                    }
                    for follower in
                        pending.followers.iter().filter(|_| keep_live).filter_map(|weak| weak.upgrade())
                    {
                        walk.reach(&follower);
                    }
                    pending.operation.clone()
                }
                State::Scalar(_) => Operation::Scalar,
                State::Ready(_) | State::Placeholder => Operation::Input(node.signature.clone()),
            };
            next += 1;
        }

        // Work runs in the order that it was recorded. Leaves enter at their first use, so that the
        // graph is the same whenever they were made.
        let mut reached = walk.reached;
        let mut order: Vec<_> =
            (0..reached.len()).filter(|&index| !reached[index].inputs.is_empty()).collect();
        order.sort_unstable_by_key(|&index| reached[index].node.id);
        capture.graph.nodes.reserve(reached.len());
        for index in order {
            // The walk itself holds one reference.
            let live = Arc::strong_count(&reached[index].node) > reached[index].readers + 1;
            capture.place(&mut reached, index, keep_live && live);
        }
        for root in roots.into_iter().filter(|_| !keep_live) {
            capture.place(&mut reached, root, true);
        }
        capture
    }

    fn place(&mut self, reached: &mut [Reached], index: usize, output: bool) -> usize {
        let position = reached[index].position.unwrap_or_else(|| {
            let inputs = std::mem::take(&mut reached[index].inputs);
            let inputs = inputs.into_iter().map(|input| self.place(reached, input, false)).collect();
            let Reached { node, operation, .. } = &mut reached[index];
            let operation = std::mem::replace(operation, Operation::Scalar);
            match (&operation, &*node.state()) {
                (Operation::Input(_), _) => self.inputs.push(node.clone()),
                (_, State::Scalar(value)) => self.scalars.push(*value),
                _ => {}
            }
            self.graph.nodes.push(tapetum_graph::Node {
                operation,
                inputs,
                signature: node.signature.clone(),
            });
            self.graph.nodes.len() - 1
        });
        reached[index].position = Some(position);
        if output {
            self.graph.outputs.push(position);
            self.outputs.push(reached[index].node.clone());
        }
        position
    }
}
