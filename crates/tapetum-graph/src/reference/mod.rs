//! The plain meaning of each operation, in `f64`. Every fast kernel is tested against it.

mod functions;
mod windows;

use std::any::Any;
use std::sync::Arc;

pub use functions::{binary, cast, unary};

use crate::shape::{broadcast_strides, dense_strides, offset, row_major_strides, split_at_axis};
use crate::{Backend, Buffer, Error, Graph, HostData, Operation, Precision, Shape, random};

/// The back end that interprets a graph node by node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reference;

struct Stored(Vec<f64>);

impl Buffer for Stored {
    fn elements(&self) -> usize {
        self.0.len()
    }

    fn read(&self) -> Result<Vec<f32>, Error> {
        Ok(self.0.iter().map(|&value| value as f32).collect())
    }
}

/// Elements in row-major order.
struct Array {
    shape: Shape,
    values: Vec<f64>,
}

impl Array {
    fn from_fn(shape: &[usize], element: impl FnMut(usize) -> f64) -> Self {
        Self { shape: shape.into(), values: (0..shape.iter().product()).map(element).collect() }
    }

    fn strided(shape: &[usize], strides: &[usize], values: &[f64]) -> Self {
        Self::from_fn(shape, |index| values[offset(index, shape, strides)])
    }

    fn expand(&self, shape: &[usize]) -> Self {
        let strides = broadcast_strides(&self.shape, &row_major_strides(&self.shape), shape.len());
        Self::strided(shape, &strides, &self.values)
    }

    fn load(buffer: &dyn Buffer, shape: &[usize]) -> Result<Self, Error> {
        let values = match (buffer as &dyn Any).downcast_ref::<Stored>() {
            Some(stored) => stored.0.clone(),
            None => buffer.read()?.into_iter().map(f64::from).collect(),
        };
        Ok(Self::strided(shape, &dense_strides(shape), &values))
    }

    fn store(&self) -> Arc<dyn Buffer> {
        let (strides, mut stored) = (dense_strides(&self.shape), vec![0.0; self.values.len()]);
        for (index, &value) in self.values.iter().enumerate() {
            stored[offset(index, &self.shape, &strides)] = value;
        }
        Arc::new(Stored(stored))
    }
}

impl Backend for Reference {
    fn name(&self) -> String {
        "reference interpreter".into()
    }

    fn precision(&self) -> Precision {
        Precision::F32
    }

    fn upload(&self, data: HostData) -> Result<Arc<dyn Buffer>, Error> {
        Ok(Arc::new(Stored(match data {
            HostData::F32(values) => values.iter().map(|&value| value.into()).collect(),
            HostData::U8(values) => values.iter().map(|&value| value.into()).collect(),
        })))
    }

    fn run(
        &self,
        graph: &Graph,
        inputs: &[Arc<dyn Buffer>],
        scalars: &[f32],
    ) -> Result<Vec<Arc<dyn Buffer>>, Error> {
        graph.validate()?;
        let graph = graph.without_attention()?;
        graph.check_arguments(inputs.iter().map(|input| input.elements()), scalars)?;
        let (mut inputs, mut scalars) = (inputs.iter(), scalars.iter());
        let mut arrays: Vec<Array> = Vec::new();
        for node in &graph.nodes {
            let shape = &node.signature.shape;
            let operands: Vec<_> = node.inputs.iter().map(|&input| &arrays[input]).collect();
            arrays.push(match &node.operation {
                Operation::Input(_) => Array::load(&**inputs.next().expect("counted above"), shape)?,
                Operation::Scalar => {
                    Array::from_fn(shape, |_| (*scalars.next().expect("counted above")).into())
                }
                operation => compute(operation, &operands, shape)?,
            });
        }
        Ok(graph.outputs.iter().map(|&output| arrays[output].store()).collect())
    }
}

fn compute(operation: &Operation, inputs: &[&Array], shape: &[usize]) -> Result<Array, Error> {
    let first = inputs[0];
    let strides = row_major_strides(&first.shape);
    let broadcast = |input: usize| inputs[input].expand(shape).values;
    Ok(match operation {
        Operation::Cast(data_type) => Array::from_fn(shape, |index| cast(*data_type, first.values[index])),
        Operation::Unary(function) => Array::from_fn(shape, |index| unary(*function, first.values[index])),
        Operation::Binary(function) => {
            let (left, right) = (broadcast(0), broadcast(1));
            Array::from_fn(shape, |index| binary(*function, left[index], right[index]))
        }
        Operation::Select => {
            let (condition, yes, no) = (broadcast(0), broadcast(1), broadcast(2));
            Array::from_fn(shape, |index| if condition[index] != 0.0 { yes[index] } else { no[index] })
        }
        Operation::Reduce { reduction, .. } => {
            let target = broadcast_strides(shape, &row_major_strides(shape), shape.len());
            let mut lists = vec![Vec::new(); shape.iter().product()];
            for (index, &value) in first.values.iter().enumerate() {
                lists[offset(index, &first.shape, &target)].push(value);
            }
            Array::from_fn(shape, |index| functions::reduce(*reduction, &lists[index]))
        }
        Operation::Reshape(_) => Array::from_fn(shape, |index| first.values[index]),
        Operation::Expand(_) => first.expand(shape),
        Operation::Permute(axes) => {
            Array::strided(shape, &axes.iter().map(|&axis| strides[axis]).collect::<Shape>(), &first.values)
        }
        Operation::Slice { axis, start, .. } => {
            Array::strided(shape, &strides, &first.values[start * strides[*axis]..])
        }
        Operation::Concatenate { axis } => {
            let [outer, ..] = split_at_axis(shape, *axis);
            let piece = |input: &Array, block| {
                input.values.chunks(input.values.len() / outer).nth(block).map(<[_]>::to_vec)
            };
            let pieces =
                (0..outer).flat_map(|block| inputs.iter().filter_map(move |input| piece(input, block)));
            Array { shape: shape.into(), values: pieces.flatten().collect() }
        }
        Operation::Gather { axis } => {
            let listed = listed_elements(inputs[1], &first.shape, *axis)?;
            Array::from_fn(shape, |index| first.values[listed[index]])
        }
        Operation::ScatterAdd { axis, .. } => {
            let mut sums = Array::from_fn(shape, |_| 0.0);
            for (target, value) in listed_elements(inputs[1], shape, *axis)?.into_iter().zip(&first.values) {
                sums.values[target] += value;
            }
            sums
        }
        Operation::MatrixProduct => matrix_product(first, inputs[1], shape),
        Operation::Uniform(_) => {
            let (key, dense) = (std::array::from_fn(|byte| first.values[byte] as u8), dense_strides(shape));
            Array::from_fn(shape, |index| random::uniform(key, offset(index, shape, &dense)).into())
        }
        _ => windows::compute(operation, inputs, shape),
    })
}

/// The elements of an array of `shape` that `indices` picks along `axis`, in row-major order.
fn listed_elements(indices: &Array, shape: &[usize], axis: usize) -> Result<Vec<usize>, Error> {
    let [outer, size, inner] = split_at_axis(shape, axis);
    let mut elements = Vec::new();
    for block in 0..outer {
        for &index in &indices.values {
            let start = (block * size + Error::check_index(index, size)?) * inner;
            elements.extend(start..start + inner);
        }
    }
    Ok(elements)
}

fn matrix_product(left: &Array, right: &Array, shape: &[usize]) -> Array {
    let (rows, columns) = (shape[shape.len() - 2], shape[shape.len() - 1]);
    let depth = left.shape[shape.len() - 1];
    Array::from_fn(shape, |index| {
        let (row, column) = (index / columns, index % columns);
        let matrix = if right.shape.len() == 3 { row / rows } else { 0 };
        (0..depth)
            .map(|k| left.values[row * depth + k] * right.values[(matrix * depth + k) * columns + column])
            .sum()
    })
}
