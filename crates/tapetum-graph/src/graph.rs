//! Operations in the order that they run.

use smallvec::SmallVec;

use crate::{Error, Operation, Shape, Signature};

/// One operation applied to earlier nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// What is computed.
    pub operation: Operation,
    /// The positions of its inputs in the graph.
    pub inputs: Shape,
    /// The shape and type of the result.
    pub signature: Signature,
}

/// A computation without its data. Equal graphs share one plan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Graph {
    /// Each node comes after its inputs.
    pub nodes: Vec<Node>,
    /// The positions of the nodes whose values a run returns.
    pub outputs: Vec<usize>,
}

impl Graph {
    /// Checks and appends an operation, and returns its position.
    pub fn push(&mut self, operation: Operation, inputs: &[usize]) -> Result<usize, Error> {
        let signature = infer(&self.nodes, &operation, inputs)?;
        self.nodes.push(Node { operation, inputs: Shape::from_slice(inputs), signature });
        Ok(self.nodes.len() - 1)
    }

    /// Checks every shape rule. Back ends rely on this for their memory safety.
    pub fn validate(&self) -> Result<(), Error> {
        for (position, node) in self.nodes.iter().enumerate() {
            if infer(&self.nodes[..position], &node.operation, &node.inputs)? != node.signature {
                return Err(Error::Invalid(format!("node {position} states a wrong shape")));
            }
        }
        if self.outputs.iter().any(|&output| output >= self.nodes.len()) {
            return Err(Error::Invalid("an output names no node".into()));
        }
        Ok(())
    }

    /// Checks that a run has one buffer of the right length for each input, and every scalar.
    pub fn check_arguments(
        &self,
        lengths: impl Iterator<Item = usize>,
        scalars: &[f32],
    ) -> Result<(), Error> {
        let wanted = self.nodes.iter().filter(|node| matches!(node.operation, Operation::Input(_)));
        let scalar_count = self.nodes.iter().filter(|node| node.operation == Operation::Scalar).count();
        if wanted.map(|node| node.signature.elements()).eq(lengths) && scalar_count == scalars.len() {
            Ok(())
        } else {
            Err(Error::Invalid("its inputs do not match the data that it was given".into()))
        }
    }
}

fn infer(earlier: &[Node], operation: &Operation, inputs: &[usize]) -> Result<Signature, Error> {
    let signatures: Option<SmallVec<[_; 3]>> =
        inputs.iter().map(|&input| Some(&earlier.get(input)?.signature)).collect();
    let signatures = signatures.ok_or_else(|| Error::Invalid("a node reads a later one".into()))?;
    operation.signature(&signatures).map_err(Error::Invalid)
}
