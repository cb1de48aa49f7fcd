//! Turns a function of a batch into a graph for every batch size.

use std::collections::HashMap;

use tapetum_tensor::graph::{Operation, Signature};
use tapetum_tensor::{Tensor, Trace, no_grad};

use super::CONSTANTS;
use super::graph::{Node, Number, StoredGraph, Value, sizes};
use super::tags::{tag_nodes, weight_names};
use crate::nn::Weights;
use crate::{Error, Result};

/// Two batch sizes that show what grows, and one that checks it. They are primes that no layer is
/// likely to have as a size, since a reshape that happens to change nothing is not recorded.
const BATCH_SIZES: [usize; 3] = [11, 13, 67];

/// The graph of `function`, and the constants that it reads beside `weights`, which are evaluated.
pub(super) fn record(
    item: &Signature,
    weights: &Weights,
    function: &dyn Fn(&Tensor) -> Tensor,
) -> Result<(StoredGraph, Weights)> {
    let names = weight_names(weights);
    let [(mut graph, constants), second, third] =
        BATCH_SIZES.map(|items| record_one(item, items, &names, function));
    if !graph.nodes.iter().any(|node| node.value == Value::Batch) {
        return Err(Error::Trace("its output does not depend on its input".into()));
    }
    for (node, larger) in graph.nodes.iter_mut().zip(&second.0.nodes) {
        mark_growth(&mut node.value, larger.value.clone());
    }
    for ((traced, traced_constants), items) in [second, third].into_iter().zip(&BATCH_SIZES[1..]) {
        let predicted = graph.nodes.iter().map(|node| node.value.at(*items));
        let nodes_agree = predicted.eq(traced.nodes.into_iter().map(|node| node.value));
        if !(nodes_agree
            && traced.output == graph.output
            && values(&traced_constants)? == values(&constants)?)
        {
            return Err(Error::Trace(
                "its operations change from call to call; in evaluation mode it must draw no random numbers, \
                 and use the batch size only as a size or a count"
                    .into(),
            ));
        }
    }
    Ok((graph, constants))
}

/// The graph for one batch size, in which nothing is marked as growing yet.
fn record_one(
    item: &Signature,
    items: usize,
    names: &HashMap<u64, &str>,
    function: &dyn Fn(&Tensor) -> Tensor,
) -> (StoredGraph, Weights) {
    let batch = StoredGraph::placeholder(item, items);
    let trace = Trace::new(&[&no_grad(|| function(&batch))]);
    let tags = tag_nodes(&trace, &batch, names);
    let (mut inputs, mut scalars) = (trace.inputs.into_iter(), trace.scalars.into_iter());
    let mut constants = Weights::default();
    let nodes = trace.graph.nodes.into_iter().zip(tags).map(|(node, tag)| {
        let value = match node.operation {
            Operation::Input(_) => match inputs.next().expect("a trace has a tensor for each input") {
                input if input.id() == batch.id() => Value::Batch,
                input => Value::Tensor(names.get(&input.id()).map_or_else(
                    || {
                        let name = format!("{CONSTANTS}{}", constants.len());
                        constants.insert(name.clone(), input.clone());
                        name
                    },
                    |name| name.to_string(),
                )),
            },
            Operation::Scalar => {
                let number = Number(scalars.next().expect("a trace has a number for each scalar"));
                Value::Scalar { number, growth: None }
            }
            operation => Value::Apply { operation, inputs: node.inputs.to_vec(), growth: Vec::new() },
        };
        Node { module: tag.module().into(), value }
    });
    (StoredGraph { item: item.clone(), nodes: nodes.collect(), output: trace.graph.outputs[0] }, constants)
}

/// Fits a line through each number at the first two batch sizes. A poor fit fails the check later.
fn mark_growth(value: &mut Value, larger: Value) {
    let (further, gap) = (BATCH_SIZES[0] - 1, BATCH_SIZES[1] - BATCH_SIZES[0]);
    match (value, larger) {
        (value, larger) if *value == larger => {}
        (Value::Scalar { number, growth }, Value::Scalar { number: larger, .. }) => {
            let step = (larger.0 - number.0) / gap as f32;
            (number.0, *growth) = (number.0 - step * further as f32, Some(Number(step)));
        }
        (Value::Apply { operation, growth, .. }, Value::Apply { operation: mut larger, .. }) => {
            for (size, larger) in sizes(operation).into_iter().zip(sizes(&mut larger)) {
                let step = larger.saturating_sub(*size) / gap;
                *size = size.saturating_sub(step * further);
                growth.push(step);
            }
        }
        _ => {}
    }
}

fn values(constants: &Weights) -> Result<Vec<Vec<Number>>> {
    constants.values().map(|constant| Ok(constant.to_vec()?.into_iter().map(Number).collect())).collect()
}
