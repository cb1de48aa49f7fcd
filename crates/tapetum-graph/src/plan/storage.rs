//! Chooses which values are held in 16 bits.

use crate::{DataType, Error, Graph, Operation, Precision, Storage};

/// The storage of each node, should it reach memory.
///
/// In mixed precision, images that a convolution gives and batches of matrices that a product gives
/// are `bf16`, and so is what is computed from them at the same size. Whatever has been reduced to
/// one vector an item, as logits are, is `f32`. A value that is only ever multiplied in 16 bits is `bf16` too.
pub(super) fn choose(graph: &Graph, inputs: &[Storage], precision: Precision) -> Result<Vec<Storage>, Error> {
    let mut inputs = inputs.iter();
    let mut storages = Vec::with_capacity(graph.nodes.len());
    for (node, is_only_multiplied) in graph.nodes.iter().zip(only_multiplied(graph)) {
        let (shape, spread) = (&node.signature.shape, is_spread(&node.signature.shape));
        let narrow = |&input: &usize| storages[input] == Storage::Bf16;
        let wants_narrow = match &node.operation {
            Operation::Input(_) => {
                storages.push(*inputs.next().ok_or_else(|| Error::Invalid("an input is missing".into()))?);
                continue;
            }
            Operation::Convolution { .. }
            | Operation::TransposedConvolution { .. }
            | Operation::MatrixProduct
            | Operation::Attention { .. }
            | Operation::AttentionGradient { .. } => true,
            Operation::Cast(_) => false,
            Operation::MaxPool(_) | Operation::MaxPoolGradient(_) | Operation::Concatenate { .. } => {
                node.inputs.iter().all(narrow)
            }
            operation if operation.is_view() || matches!(operation, Operation::Gather { .. }) => {
                narrow(&node.inputs[0])
            }
            operation if operation.is_elementwise() => {
                is_only_multiplied
                    || node
                        .inputs
                        .iter()
                        .any(|input| narrow(input) && graph.nodes[*input].signature.shape == *shape)
            }
            _ => false,
        };
        storages.push(match node.signature.data_type {
            DataType::Byte | DataType::Bool => Storage::U8,
            DataType::Float if wants_narrow && spread && precision == Precision::Mixed => Storage::Bf16,
            DataType::Float | DataType::Integer => Storage::F32,
        });
    }
    Ok(storages)
}

/// Whether a value is more than one vector an item.
fn is_spread(shape: &[usize]) -> bool {
    match shape {
        [_, _, height, width] => height * width > 1,
        _ => shape.len() > 2,
    }
}

/// For each node, whether all that read it, through any views, are products that take it as images or tokens.
fn only_multiplied(graph: &Graph) -> Vec<bool> {
    let mut only = vec![true; graph.nodes.len()];
    graph.outputs.iter().for_each(|&output| only[output] = false);
    for (position, node) in graph.nodes.iter().enumerate().rev() {
        for (operand, &input) in node.inputs.iter().enumerate() {
            only[input] &= match &node.operation {
                Operation::Convolution { .. }
                | Operation::TransposedConvolution { .. }
                | Operation::MatrixProduct => operand == 0 && is_spread(&node.signature.shape),
                Operation::ConvolutionWeightGradient { .. } => true,
                operation => operation.is_view() && only[position],
            };
        }
    }
    only
}
