//! A model as a table of shapes and parameter counts.

use std::collections::HashMap;
use std::fmt;

use tapetum_tensor::graph::{Graph, Operation};
use tapetum_tensor::{DataType, Tensor, Trace, no_grad};

use super::tree::{is_under, layers, owner};
use super::{Mode, Module};
use crate::Result;
use crate::stored::tags::{Tag, tag_nodes, weight_names};

/// What [`Module::summary`] finds. It prints as a table.
///
/// ```
/// # use tapetum_nn::nn::{Conv2d, Flatten, Freeze, Linear, Module, Relu, sequential};
/// let mut model = sequential![Conv2d::new(1, 8, 3), Relu, Flatten, Linear::new(5408, 10)];
/// model[0].freeze_all(Freeze::Fixed);
/// assert_eq!(model.summary(&[64, 1, 28, 28])?.to_string(), "\
/// Name  Layer               Output            Parameters  Trainable
/// 0     Conv2d(1 → 8, 3×3)  64 × 8 × 26 × 26          80          0
/// 3     Linear(5408 → 10)   64 × 10               54,090     54,090
///       Total               64 × 10               54,170     54,090");
/// # Ok::<(), tapetum_nn::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    /// One for each layer that holds parameters itself, in the order of the model's fields.
    pub rows: Vec<SummaryRow>,
    /// The shape of the model's output.
    pub output: Vec<usize>,
    /// The multiply-adds in the convolutions and matrix products of one forward pass of the whole batch.
    pub multiply_adds: u64,
}

/// One layer of a [`Summary`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SummaryRow {
    /// Its path in the model.
    pub name: String,
    /// Its type and settings.
    pub layer: String,
    /// The shape of the last result that its weights go into, unless `forward` never uses them.
    pub output: Option<Vec<usize>>,
    /// The number of values in its parameters.
    pub parameters: usize,
    /// The number of those that are not frozen.
    pub trainable: usize,
}

impl Summary {
    #[track_caller]
    pub(super) fn new<M: Module + ?Sized>(original: &M, shape: &[usize]) -> Result<Self> {
        // Stand-ins for the weights tell cloned layers apart, and leave nothing to compute.
        let mut model = original.clone_boxed();
        let stand_in =
            |(name, weight): (_, Tensor)| (name, Tensor::placeholder(weight.shape(), weight.data_type()));
        let weights = model.weights().into_iter().map(stand_in).collect();
        model.load_weights(&weights)?;
        let batch = Tensor::placeholder(shape, DataType::Float);
        let output = no_grad(|| model.forward(&batch, Mode::Eval));
        let trace = Trace::new(&[&output]);

        let mut outputs = HashMap::new();
        for (tag, node) in
            tag_nodes(&trace, &batch, &weight_names(&weights)).into_iter().zip(&trace.graph.nodes)
        {
            if let Tag::Applies(module) = tag {
                outputs.insert(module, node.signature.shape.to_vec());
            }
        }
        let (layers, mut rows) = (layers(model.parts()), Vec::<SummaryRow>::new());
        for (path, parameter) in model.parameters() {
            let name = owner(&path);
            let position = rows.iter().position(|row| row.name == name).unwrap_or_else(|| {
                let holder = layers.iter().rfind(|layer| is_under(name, &layer.path));
                let layer = holder.map(|layer| layer.label.clone()).or(model.label()).unwrap_or_default();
                let output = outputs.get(name).cloned();
                rows.push(SummaryRow { name: name.into(), layer, output, parameters: 0, trainable: 0 });
                rows.len() - 1
            });
            rows[position].parameters += parameter.elements();
            rows[position].trainable += if parameter.is_trainable() { parameter.elements() } else { 0 };
        }
        Ok(Self { rows, output: output.shape().to_vec(), multiply_adds: multiply_adds(&trace.graph) })
    }

    /// The number of values in all parameters.
    pub fn parameters(&self) -> usize {
        self.rows.iter().map(|row| row.parameters).sum()
    }

    /// The number of those that are not frozen.
    pub fn trainable(&self) -> usize {
        self.rows.iter().map(|row| row.trainable).sum()
    }
}

fn multiply_adds(graph: &Graph) -> u64 {
    let counts = graph.nodes.iter().map(|node| {
        let input = |operand: usize| &graph.nodes[node.inputs[operand]].signature;
        let filter = || input(1).elements() / input(1).shape[0];
        let (places, each) = match node.operation {
            Operation::MatrixProduct => (&node.signature, input(0).shape[input(0).shape.len() - 1]),
            Operation::Convolution { .. } => (&node.signature, filter()),
            Operation::TransposedConvolution { .. } => (input(0), filter()),
            Operation::Attention { .. } => (&node.signature, 2 * input(1).shape[1]),
            _ => return 0,
        };
        places.elements() as u64 * each as u64
    });
    counts.sum()
}

impl SummaryRow {
    fn cells(&self) -> [String; 5] {
        let sizes = |shape: &Vec<usize>| shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" × ");
        let output = self.output.as_ref().map_or("unused".into(), sizes);
        [self.name.clone(), self.layer.clone(), output, thousands(self.parameters), thousands(self.trainable)]
    }
}

fn thousands(count: usize) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", thousands(count / 1000), count % 1000) }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let total = SummaryRow {
            name: String::new(),
            layer: "Total".into(),
            output: Some(self.output.clone()),
            parameters: self.parameters(),
            trainable: self.trainable(),
        };
        let mut table = vec![["Name", "Layer", "Output", "Parameters", "Trainable"].map(String::from)];
        table.extend(self.rows.iter().chain([&total]).map(SummaryRow::cells));
        let [a, b, c, d, e] = std::array::from_fn(|column| {
            table.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0)
        });
        let line = |[name, layer, output, parameters, trainable]: &[String; 5]| {
            format!("{name:a$}  {layer:b$}  {output:c$}  {parameters:>d$}  {trainable:>e$}")
        };
        formatter.write_str(&table.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}
