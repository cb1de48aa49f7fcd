//! A graph for every batch size, as the model file holds it.

use serde::{Deserialize, Serialize};
use tapetum_tensor::graph::{Graph, Operation, Signature};
use tapetum_tensor::{Tensor, Trace};

use crate::nn::Weights;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct StoredGraph {
    /// The input without its batch axis.
    pub item: Signature,
    pub nodes: Vec<Node>,
    pub output: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Node {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub module: String,
    pub value: Value,
}

/// Numbers are those for a batch of one, and `growth` is what each further item adds to them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Value {
    Batch,
    Tensor(String),
    Scalar {
        number: Number,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        growth: Option<Number>,
    },
    Apply {
        operation: Operation,
        inputs: Vec<usize>,
        /// Empty, or one for each of the operation's [`sizes`].
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        growth: Vec<usize>,
    },
}

/// A float that is written as text, since JSON has no infinity.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(super) struct Number(pub f32);

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl From<Number> for String {
    fn from(number: Number) -> Self {
        format!("{:?}", number.0)
    }
}

impl TryFrom<String> for Number {
    type Error = std::num::ParseFloatError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

/// The settings of an operation that may depend on the batch size.
pub(super) fn sizes(operation: &mut Operation) -> Vec<&mut usize> {
    match operation {
        Operation::Reshape(shape) | Operation::Expand(shape) | Operation::Uniform(shape) => {
            shape.iter_mut().collect()
        }
        Operation::Slice { start, length, .. } => vec![start, length],
        Operation::ScatterAdd { size, .. } => vec![size],
        _ => Vec::new(),
    }
}

impl Value {
    /// The same value with the numbers for `batch` items, and no growth.
    pub fn at(&self, batch: usize) -> Self {
        let further = batch.saturating_sub(1);
        let mut value = self.clone();
        match &mut value {
            Self::Scalar { number, growth } => {
                if let Some(Number(growth)) = growth.take() {
                    number.0 = (f64::from(number.0) + f64::from(growth) * further as f64) as f32;
                }
            }
            Self::Apply { operation, growth, .. } => {
                for (size, growth) in sizes(operation).into_iter().zip(growth.drain(..)) {
                    *size = size.saturating_add(growth.saturating_mul(further));
                }
            }
            Self::Batch | Self::Tensor(_) => {}
        }
        value
    }
}

impl StoredGraph {
    /// A stand-in for a batch of `items`.
    pub fn placeholder(item: &Signature, items: usize) -> Tensor {
        Tensor::placeholder(&[&[items], &item.shape[..]].concat(), item.data_type)
    }

    /// The graph for one `batch`, with every shape rule checked.
    pub fn trace(&self, batch: &Tensor, tensors: &Weights) -> Result<Trace, String> {
        let mut trace = Trace { graph: Graph::default(), inputs: Vec::new(), scalars: Vec::new() };
        for node in &self.nodes {
            let mut input = |tensor: &Tensor| {
                trace.inputs.push(tensor.clone());
                Operation::Input(Signature { shape: tensor.shape().into(), data_type: tensor.data_type() })
            };
            let (operation, inputs) = match node.value.at(batch.size(0)) {
                Value::Batch => (input(batch), Vec::new()),
                Value::Tensor(name) => {
                    (input(tensors.get(&name).ok_or_else(|| format!("{name:?} is missing"))?), Vec::new())
                }
                Value::Scalar { number, .. } => {
                    trace.scalars.push(number.0);
                    (Operation::Scalar, Vec::new())
                }
                Value::Apply { inputs, .. } if inputs.is_empty() => return Err("a node has no inputs".into()),
                Value::Apply { operation, inputs, .. } => (operation, inputs),
            };
            trace.graph.push(operation, &inputs).map_err(|cause| cause.to_string())?;
        }
        if self.output >= self.nodes.len() {
            return Err("the output names no node".into());
        }
        trace.graph.outputs.push(self.output);
        Ok(trace)
    }
}
