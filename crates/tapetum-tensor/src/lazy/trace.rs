//! A computation as data, for model files and exporters.

use tapetum_graph::{DataType, Error, Graph, Operation, Signature};

use super::capture::Capture;
use super::{Node, State};
use crate::Tensor;

/// The unfused graph behind some tensors, with the values that it starts from.
#[derive(Clone, Debug)]
pub struct Trace {
    /// The operations, in the order that they were recorded.
    pub graph: Graph,
    /// One tensor for each `Input` node: a placeholder, or a value that was already computed.
    pub inputs: Vec<Tensor>,
    /// One number for each `Scalar` node.
    pub scalars: Vec<f32>,
}

impl Trace {
    /// Captures all that is pending behind `outputs`. [Evaluate](Tensor::evaluate) weights before
    /// using them, so that they appear as inputs; [`Tensor::id`] tells which input is which.
    pub fn new(outputs: &[&Tensor]) -> Self {
        let roots: Vec<_> = outputs.iter().map(|output| &output.node).collect();
        let Capture { graph, inputs, scalars, .. } = Capture::new(&roots, None);
        Self { graph, inputs: inputs.into_iter().map(Tensor::from_node).collect(), scalars }
    }

    /// Records the graph again on the trace's present inputs, and returns its outputs.
    pub fn replay(&self) -> Result<Vec<Tensor>, Error> {
        self.replay_with(|_, tensor| tensor)
    }

    /// Like [`replay`](Self::replay), but passes each node's position and value through `visit`,
    /// which may keep or replace it.
    pub fn replay_with(&self, mut visit: impl FnMut(usize, Tensor) -> Tensor) -> Result<Vec<Tensor>, Error> {
        let invalid = |reason: &str| Error::Invalid(reason.into());
        let (mut inputs, mut scalars) = (self.inputs.iter(), self.scalars.iter());
        let mut values: Vec<Tensor> = Vec::with_capacity(self.graph.nodes.len());
        let pick = |values: &[Tensor], positions: &[usize]| {
            let picked: Option<Vec<_>> =
                positions.iter().map(|&position| values.get(position).cloned()).collect();
            picked.ok_or_else(|| invalid("a node is missing"))
        };
        for (position, node) in self.graph.nodes.iter().enumerate() {
            let value = match &node.operation {
                Operation::Input(_) => inputs.next().ok_or_else(|| invalid("an input is missing"))?.clone(),
                Operation::Scalar => {
                    Tensor::from(*scalars.next().ok_or_else(|| invalid("a scalar is missing"))?)
                }
                operation => {
                    let operands = pick(&values, &node.inputs)?;
                    let operands: Vec<_> = operands.iter().collect();
                    Tensor::try_apply(operation.clone(), &operands).map_err(Error::Invalid)?
                }
            };
            values.push(visit(position, value));
        }
        pick(&values, &self.graph.outputs)
    }
}

impl Tensor {
    /// A tensor with no value, to [trace](Trace) a function with. Reading from it is an error.
    pub fn placeholder(shape: &[usize], data_type: DataType) -> Self {
        Self::from_node(Node::new(Signature { shape: shape.into(), data_type }, State::Placeholder))
    }
}
