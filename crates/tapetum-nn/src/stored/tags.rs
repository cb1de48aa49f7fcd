//! Works out which module each node of a trace belongs to.

use std::collections::HashMap;

use tapetum_tensor::graph::Operation;
use tapetum_tensor::{Tensor, Trace};

use crate::nn::Weights;
use crate::nn::tree::owner;

/// A node's place in the model. Each path is that of a module that holds weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tag<'a> {
    /// It depends on neither the batch nor a weight.
    Constant,
    /// It is this module's weight, or is computed from its weights without the batch.
    Weight(&'a str),
    /// It combines the batch with this module's weights.
    Applies(&'a str),
    /// It is computed from the batch without weights, after this module.
    Follows(&'a str),
}

impl<'a> Tag<'a> {
    pub fn module(self) -> &'a str {
        match self {
            Self::Constant => "",
            Self::Weight(module) | Self::Applies(module) | Self::Follows(module) => module,
        }
    }
}

/// The name of each weight, by its tensor's id.
pub(crate) fn weight_names(weights: &Weights) -> HashMap<u64, &str> {
    weights.iter().map(|(name, tensor)| (tensor.id(), name.as_str())).collect()
}

/// One tag for each node.
pub(crate) fn tag_nodes<'a>(trace: &Trace, batch: &Tensor, names: &HashMap<u64, &'a str>) -> Vec<Tag<'a>> {
    let mut inputs = trace.inputs.iter().map(Tensor::id);
    let mut tags = Vec::with_capacity(trace.graph.nodes.len());
    for node in &trace.graph.nodes {
        let input = matches!(node.operation, Operation::Input(_)).then(|| inputs.next()).flatten();
        let latest = |wanted: fn(&Tag) -> bool| {
            let position = node.inputs.iter().filter(|&&position| wanted(&tags[position])).max();
            position.map(|&position| Tag::module(tags[position]))
        };
        let weight = input.and_then(|id| names.get(&id)).map(|name| owner(name));
        let weight = weight.or(latest(|tag| matches!(tag, Tag::Weight(_))));
        let activation = (input == Some(batch.id())).then_some("");
        let activation = activation.or(latest(|tag| matches!(tag, Tag::Applies(_) | Tag::Follows(_))));
        tags.push(match (weight, activation) {
            (Some(module), Some(_)) => Tag::Applies(module),
            (Some(module), None) => Tag::Weight(module),
            (None, Some(module)) => Tag::Follows(module),
            (None, None) => Tag::Constant,
        });
    }
    tags
}
