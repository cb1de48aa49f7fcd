//! From our operations to ONNX's.
//!
//! ONNX's operators are strict about types, and ours are not. So, as on our own devices, integers and bytes are held
//! as floats, and a value is converted where an operator needs bools or indices.

use std::f32::consts::{SQRT_2, TAU};

use super::builder::{Builder, Value};
use super::messages::{Attribute, Element, signed};
use super::source::{Origin, Source};
use super::windows::{
    convolution_attributes, max_pool_gradient, pool_attributes, transposed_attributes, weight_gradient,
};
use crate::graph::{Binary, LARGEST_INTEGER, Node, Operation, Reduction, Unary};
use crate::models::StoredModel;
use crate::{DataType, Error, Result};

struct Lowering<'a> {
    onnx: &'a Builder,
    source: &'a Source,
    batch: &'a Value,
    /// Each node that has been written, with its type.
    values: Vec<Option<(Value, Element)>>,
}

/// Writes `model` of `batch`, which is floats, and returns its output.
pub(super) fn lower(onnx: &Builder, model: &StoredModel, batch: &Value) -> Result<Value> {
    let source = &Source::new(model)?;
    // From the output backwards, so that what lies inside a layer or behind a constant is left out.
    let mut steps = Vec::new();
    let mut needed = vec![false; source.nodes.len()];
    needed[source.output] = true;
    for position in (0..source.nodes.len()).rev() {
        if needed[position] && source.constant(position).is_none() {
            let layer = source.layer(position);
            match &layer {
                Some((input, _)) => needed[*input] = true,
                None => source.nodes[position].inputs.iter().for_each(|&input| needed[input] = true),
            }
            steps.push((position, layer));
        }
    }

    let modules: Vec<&str> = model.modules().collect();
    let mut lowering = Lowering { onnx, source, batch, values: vec![None; source.nodes.len()] };
    for (position, layer) in steps.into_iter().rev() {
        onnx.enter(modules[position]);
        lowering.values[position] = Some(match layer {
            Some((input, layer)) => {
                let operand = lowering.operand(input, Element::Float)?;
                (layer.write(onnx, &operand, source.shape(input).len())?, Element::Float)
            }
            None => lowering.node(position)?,
        });
    }
    lowering.operand(source.output, Element::Float)
}

impl Lowering<'_> {
    fn operand(&mut self, position: usize, wanted: Element) -> Result<Value> {
        if let (None, Some(constant)) = (&self.values[position], self.source.constant(position)) {
            self.values[position] = Some((self.onnx.tensor(constant)?, Element::Float));
        }
        let (value, element) = self.values[position].as_ref().expect("a node comes after its inputs");
        Ok(if *element == wanted { value.clone() } else { self.onnx.cast(value, wanted) })
    }

    fn node(&mut self, position: usize) -> Result<(Value, Element)> {
        let Node { operation, inputs, .. } = &self.source.nodes[position];
        let mut operands = Vec::new();
        for (index, &input) in inputs.iter().enumerate() {
            let wanted = match (operation, index) {
                (Operation::Select, 0) | (Operation::Cast(DataType::Bool), _) => Element::Bool,
                (Operation::Gather { .. } | Operation::ScatterAdd { .. }, 1) => Element::Integer,
                _ => Element::Float,
            };
            operands.push(self.operand(input, wanted)?);
        }
        let element = match operation {
            Operation::Binary(Binary::Less | Binary::LessEqual | Binary::Equal) => Element::Bool,
            Operation::Cast(DataType::Bool) => Element::Bool,
            _ => Element::Float,
        };
        Ok((self.operation(position, &Vec::from_iter(&operands))?, element))
    }

    fn operation(&self, position: usize, inputs: &[&Value]) -> Result<Value> {
        let (onnx, node, larger) = (self.onnx, &self.source.nodes[position], &self.source.larger[position]);
        let input_shape = |index: usize| self.source.shape(node.inputs[index]);
        let output_shape = || self.sizes(&node.signature.shape, &larger.signature.shape);
        Ok(match &node.operation {
            Operation::Input(_) | Operation::Scalar => match self.source.origins[position] {
                Origin::Count([one, two]) => {
                    let items = onnx.apply("Squeeze", &[&onnx.cast(&self.items(), Element::Float)]);
                    onnx.with_number("Add", &onnx.with_number("Mul", &items, two - one), one - (two - one))
                }
                _ => self.batch.clone(),
            },
            Operation::Cast(DataType::Float | DataType::Bool) => inputs[0].clone(),
            Operation::Cast(DataType::Byte) => truncate(onnx, inputs[0], [0, u8::MAX.into()]),
            Operation::Cast(DataType::Integer) => {
                truncate(onnx, inputs[0], [-LARGEST_INTEGER, LARGEST_INTEGER])
            }
            Operation::Unary(function) => unary(onnx, *function, inputs[0]),
            Operation::Binary(function) => binary(onnx, *function, inputs),
            Operation::Select => onnx.apply("Where", inputs),
            Operation::Reduce { reduction, axes } => {
                reduce(onnx, *reduction, inputs[0], axes, input_shape(0).len())
            }
            Operation::Reshape(_) => onnx.apply("Reshape", &[inputs[0], &self.reshaped(position)]),
            Operation::Expand(_) => onnx.apply("Expand", &[inputs[0], &output_shape()]),
            Operation::Permute(axes) => onnx.transpose(inputs[0], axes),
            &Operation::Slice { axis, start, length } => {
                let Operation::Slice { start: later, length: longer, .. } = larger.operation else {
                    unreachable!("only sizes differ between batch sizes")
                };
                let (starts, ends) =
                    (self.sizes(&[start], &[later]), self.sizes(&[start + length], &[later + longer]));
                onnx.apply("Slice", &[inputs[0], &starts, &ends, &onnx.sizes(&[axis])])
            }
            &Operation::Concatenate { axis } => onnx.concatenate(inputs, axis),
            &Operation::Gather { axis } => {
                onnx.apply_with("Gather", inputs, &[("axis", Attribute::size(axis))])
            }
            &Operation::ScatterAdd { axis, .. } => {
                scatter_add(onnx, inputs, axis, &output_shape(), input_shape(0).len())
            }
            Operation::MatrixProduct => onnx.apply("MatMul", inputs),
            Operation::Convolution { window, groups } => {
                onnx.apply_with("Conv", inputs, &convolution_attributes(window, *groups))
            }
            Operation::TransposedConvolution { window, groups, size } => {
                let attributes = transposed_attributes(window, *groups, &input_shape(0)[2..], *size);
                onnx.apply_with("ConvTranspose", inputs, &attributes)
            }
            Operation::ConvolutionWeightGradient { window, groups } => {
                weight_gradient(onnx, [inputs[0], inputs[1]], [0, 1].map(input_shape), window, *groups)
            }
            Operation::MaxPool(window) => onnx.apply_with("MaxPool", inputs, &pool_attributes(window)),
            Operation::MaxPoolGradient(window) => max_pool_gradient(onnx, inputs[0], inputs[1], window),
            &Operation::Attention { heads } => attention(onnx, inputs, heads),
            // ONNX's random numbers come from each runtime's own generator, so they would not be these.
            lacking @ (Operation::Uniform(_) | Operation::AttentionGradient { .. }) => {
                return Err(Error::Setting(format!(
                    "the model cannot be exported: ONNX lacks its operation \"{}\"; leave it out in evaluation mode",
                    lacking.name()
                )));
            }
        })
    }

    /// The batch size, as a vector of one integer.
    fn items(&self) -> Value {
        self.onnx.lengths(self.batch, 0, 1)
    }

    /// A vector that is `one` for a batch of one, and `two` for a batch of two.
    fn sizes(&self, one: &[usize], two: &[usize]) -> Value {
        if one == two {
            return self.onnx.sizes(one);
        }
        let line = signed(one).into_iter().zip(signed(two)).map(|(one, two)| (two - one, 2 * one - two));
        let (slopes, offsets): (Vec<i64>, Vec<i64>) = line.unzip();
        let growth = self.onnx.apply("Mul", &[&self.items(), &self.onnx.integers(&slopes)]);
        self.onnx.apply("Add", &[&growth, &self.onnx.integers(&offsets)])
    }

    /// The shape for a `Reshape`. It is a constant wherever it can be, which lets a runtime plan ahead.
    fn reshaped(&self, position: usize) -> Value {
        let (one, two) = (self.source.shape(position), &self.source.larger[position].signature.shape);
        let fixed = |axis| self.source.count(position, &[axis]).map_or(-1, |length| length as i64);
        let shape: Vec<i64> = (0..one.len()).map(fixed).collect();
        if shape.iter().filter(|&&length| length < 0).count() > 1 {
            self.sizes(one, two)
        } else {
            self.onnx.integers(&shape)
        }
    }
}

fn attention(onnx: &Builder, inputs: &[&Value], heads: usize) -> Value {
    // A zero keeps its axis as it is.
    let reshape = |value: &Value, shape: &[i64]| onnx.apply("Reshape", &[value, &onnx.integers(shape)]);
    let split = |index: usize, axes: [usize; 4]| {
        onnx.transpose(&reshape(inputs[index], &[0, 0, heads as i64, -1]), &axes)
    };
    let scores = onnx.apply("MatMul", &[&split(0, [0, 2, 1, 3]), &split(1, [0, 2, 3, 1])]);
    let mixed = onnx.apply("MatMul", &[&onnx.apply("Softmax", &[&scores]), &split(2, [0, 2, 1, 3])]);
    reshape(&onnx.transpose(&mixed, &[0, 2, 1, 3]), &[0, 0, -1])
}

/// Towards zero, within `bounds`, and with NaN as zero.
fn truncate(onnx: &Builder, input: &Value, bounds: [i32; 2]) -> Value {
    let [low, high] = bounds.map(|bound| onnx.number(bound as f32));
    let number = onnx.apply("Where", &[&onnx.apply("IsNaN", &[input]), &onnx.number(0.0), input]);
    let bounded = onnx.apply("Clip", &[&number, &low, &high]);
    onnx.cast(&onnx.cast(&bounded, Element::Integer), Element::Float)
}

fn unary(onnx: &Builder, function: Unary, input: &Value) -> Value {
    // This operator set has no `Gelu`. Runtimes know it in this spelling.
    let doubled_share =
        || onnx.with_number("Add", &onnx.apply("Erf", &[&onnx.with_number("Div", input, SQRT_2)]), 1.0);
    let operator = match function {
        Unary::Negate => "Neg",
        Unary::Abs => "Abs",
        Unary::Floor => "Floor",
        Unary::Sqrt => "Sqrt",
        Unary::Exp => "Exp",
        Unary::Log => "Log",
        Unary::Cos => "Cos",
        Unary::Sin => "Sin",
        Unary::Tanh => "Tanh",
        Unary::Sigmoid => "Sigmoid",
        Unary::Erf => "Erf",
        Unary::Relu => "Relu",
        Unary::Gelu => return onnx.with_number("Mul", &onnx.apply("Mul", &[input, &doubled_share()]), 0.5),
        Unary::GeluSlope => {
            let exponent = onnx.with_number("Mul", &onnx.apply("Mul", &[input, input]), -0.5);
            let density = onnx.with_number("Div", &onnx.apply("Exp", &[&exponent]), TAU.sqrt());
            let share = onnx.with_number("Mul", &doubled_share(), 0.5);
            return onnx.apply("Add", &[&share, &onnx.apply("Mul", &[input, &density])]);
        }
    };
    onnx.apply(operator, &[input])
}

fn binary(onnx: &Builder, function: Binary, inputs: &[&Value]) -> Value {
    let operator = match function {
        Binary::Add => "Add",
        Binary::Subtract => "Sub",
        Binary::Multiply => "Mul",
        Binary::Divide => "Div",
        Binary::Power => "Pow",
        Binary::Maximum => "Max",
        Binary::Minimum => "Min",
        Binary::Less => "Less",
        Binary::LessEqual => "LessOrEqual",
        Binary::Equal => "Equal",
        Binary::ReluGradient => {
            let is_off = onnx.with_number("LessOrEqual", inputs[1], 0.0);
            return onnx.apply("Where", &[&is_off, &onnx.number(0.0), inputs[0]]);
        }
    };
    onnx.apply(operator, inputs)
}

fn reduce(onnx: &Builder, reduction: Reduction, input: &Value, axes: &[usize], rank: usize) -> Value {
    // To ONNX no axes would mean all of them.
    let over_axes = |operator, input: &Value| match axes {
        [] => input.clone(),
        _ => onnx.apply(operator, &[input, &onnx.sizes(axes)]),
    };
    match reduction {
        Reduction::Sum => over_axes("ReduceSum", input),
        Reduction::Max if axes == [2, 3] && rank == 4 => onnx.apply("GlobalMaxPool", &[input]),
        Reduction::Max => over_axes("ReduceMax", input),
        Reduction::Variance => {
            let centred = onnx.apply("Sub", &[input, &over_axes("ReduceMean", input)]);
            over_axes("ReduceMean", &onnx.apply("Mul", &[&centred, &centred]))
        }
    }
}

/// `ScatterElements` takes an index for each element, where ours has one for each position along `axis`.
fn scatter_add(onnx: &Builder, inputs: &[&Value], axis: usize, shape: &Value, rank: usize) -> Value {
    let along_axis: Vec<i64> = (0..rank).map(|other| if other == axis { -1 } else { 1 }).collect();
    let indices = onnx.apply("Reshape", &[inputs[1], &onnx.integers(&along_axis)]);
    let indices = onnx.apply("Expand", &[&indices, &onnx.apply("Shape", &[inputs[0]])]);
    let attributes = [("axis", Attribute::size(axis)), ("reduction", Attribute::Text("add"))];
    onnx.apply_with(
        "ScatterElements",
        &[&onnx.apply("ConstantOfShape", &[shape]), &indices, inputs[0]],
        &attributes,
    )
}
