//! Computes once what is the same for every batch, such as a norm's scale from its running variance.

use tapetum_tensor::{Tensor, no_grad};

use super::CONSTANTS;
use super::graph::{Node, StoredGraph, Value};
use crate::nn::Weights;
use crate::{Error, Result};

/// An equal graph that does no arithmetic on constants alone, and the tensors that it reads.
pub(super) struct Folded {
    pub graph: StoredGraph,
    pub tensors: Weights,
}

impl Folded {
    pub fn new(graph: &StoredGraph, tensors: &Weights) -> Result<Self> {
        let is_folded = foldable(&graph.nodes);
        let mut is_needed = vec![false; graph.nodes.len()];
        is_needed[graph.output] = true;
        for (position, node) in graph.nodes.iter().enumerate().rev() {
            if let (Value::Apply { inputs, .. }, true) =
                (&node.value, is_needed[position] && !is_folded[position])
            {
                inputs.iter().for_each(|&input| is_needed[input] = true);
            }
        }

        let trace =
            graph.trace(&StoredGraph::placeholder(&graph.item, 1), tensors).map_err(Error::Setting)?;
        let (mut nodes, mut renumbered, mut tensors) = (Vec::new(), Vec::new(), tensors.clone());
        let keep = |position: usize, tensor: Tensor| {
            renumbered.push(nodes.len());
            if is_needed[position] {
                let mut value = graph.nodes[position].value.clone();
                if is_folded[position] {
                    let name = format!("{CONSTANTS}folded.{position}");
                    tensors.insert(name.clone(), tensor.clone());
                    value = Value::Tensor(name);
                } else if let Value::Apply { inputs, .. } = &mut value {
                    inputs.iter_mut().for_each(|input| *input = renumbered[*input]);
                }
                nodes.push(Node { module: String::new(), value });
            }
            tensor
        };
        no_grad(|| trace.replay_with(keep))?;
        Tensor::evaluate(tensors.values())?;
        Ok(Self {
            graph: StoredGraph { item: graph.item.clone(), nodes, output: renumbered[graph.output] },
            tensors,
        })
    }
}

/// For each node, whether it is work on constants. A view is none, and keeping it would copy a weight.
fn foldable(nodes: &[Node]) -> Vec<bool> {
    let mut is_constant = Vec::with_capacity(nodes.len());
    let visit = |node: &Node| {
        let (constant, is_work) = match &node.value {
            Value::Batch => (false, false),
            Value::Tensor(_) => (true, false),
            Value::Scalar { growth, .. } => (growth.is_none(), false),
            Value::Apply { operation, inputs, growth } => {
                (growth.is_empty() && inputs.iter().all(|&input| is_constant[input]), !operation.is_view())
            }
        };
        is_constant.push(constant);
        constant && is_work
    };
    nodes.iter().map(visit).collect()
}
