//! A stored graph, with what an exporter must know of each node.

use crate::graph::{Binary, Node, Operation, Reduction, Unary};
use crate::models::StoredModel;
use crate::{Result, Tensor};

/// Where a node's value comes from.
pub(super) enum Origin {
    Batch,
    /// It is the same for every batch, so it is computed now and not in the exported graph.
    Constant(Tensor),
    /// A number that depends on the batch size: its values for one item and for two.
    Count([f32; 2]),
    Computed,
}

pub(super) struct Source {
    /// The nodes for a batch of one.
    pub nodes: Vec<Node>,
    /// The same for a batch of two. Every size grows in a straight line, so these tell all others.
    pub larger: Vec<Node>,
    pub origins: Vec<Origin>,
    /// How many times each node is read.
    pub readers: Vec<usize>,
    pub output: usize,
}

impl Source {
    pub fn new(model: &StoredModel) -> Result<Self> {
        let batch = |items| Tensor::placeholder(&[&[items], model.item_shape()].concat(), model.data_type());
        let single = batch(1);
        let (trace, larger) = (model.graph_for(&single)?, model.graph_for(&batch(2))?);
        let mut scalars = trace.scalars.iter().zip(&larger.scalars);
        let (mut origins, mut readers) = (Vec::new(), vec![0; trace.graph.nodes.len()]);
        trace.replay_with(|position, value| {
            let node = &trace.graph.nodes[position];
            node.inputs.iter().for_each(|&input| readers[input] += 1);
            let numbers = (node.operation == Operation::Scalar).then(|| scalars.next()).flatten();
            let is_constant = node.operation == larger.graph.nodes[position].operation
                && node.inputs.iter().all(|&input| matches!(origins[input], Origin::Constant(_)));
            origins.push(match numbers {
                Some((one, two)) if one.to_bits() != two.to_bits() => Origin::Count([*one, *two]),
                _ if value.id() == single.id() => Origin::Batch,
                _ if is_constant => Origin::Constant(value.clone()),
                _ => Origin::Computed,
            });
            value
        })?;
        let output = trace.graph.outputs[0];
        Ok(Self { nodes: trace.graph.nodes, larger: larger.graph.nodes, origins, readers, output })
    }

    /// A node's shape for a batch of one.
    pub fn shape(&self, position: usize) -> &[usize] {
        &self.nodes[position].signature.shape
    }

    /// The number of elements along a node's `axes`, unless that depends on the batch size.
    pub fn count(&self, position: usize, axes: &[usize]) -> Option<usize> {
        let (shape, larger) = (self.shape(position), &self.larger[position].signature.shape);
        axes.iter().map(|&axis| (shape[axis] == larger[axis]).then_some(shape[axis])).product()
    }

    pub fn constant(&self, position: usize) -> Option<&Tensor> {
        match &self.origins[position] {
            Origin::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The value of a node that is a plain number.
    pub fn number(&self, position: usize) -> Option<f32> {
        self.constant(position).filter(|_| self.nodes[position].operation == Operation::Scalar)?.item().ok()
    }

    /// The inputs of a node, if it is `operation`.
    pub fn inputs<const COUNT: usize>(
        &self,
        position: usize,
        operation: Operation,
    ) -> Option<[usize; COUNT]> {
        let node = Some(&self.nodes[position]).filter(|node| node.operation == operation)?;
        node.inputs[..].try_into().ok()
    }

    pub fn unary(&self, position: usize, function: Unary) -> Option<usize> {
        self.inputs(position, Operation::Unary(function)).map(|[input]| input)
    }

    pub fn binary(&self, position: usize, function: Binary) -> Option<[usize; 2]> {
        self.inputs(position, Operation::Binary(function))
    }

    /// The left input of a node that is `function` of it and a plain number, and that number.
    pub fn with_number(&self, position: usize, function: Binary) -> Option<(usize, f32)> {
        let [left, right] = self.binary(position, function)?;
        Some((left, self.number(right)?))
    }

    /// The input and the axes of a node that is the `wanted` reduction.
    pub fn reduction(&self, position: usize, wanted: Reduction) -> Option<(usize, &[usize])> {
        let node = &self.nodes[position];
        match &node.operation {
            Operation::Reduce { reduction, axes } if *reduction == wanted && !axes.is_empty() => {
                Some((node.inputs[0], axes))
            }
            _ => None,
        }
    }
}
