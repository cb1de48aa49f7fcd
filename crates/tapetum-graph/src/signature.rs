//! The shape rules: what each operation accepts and what it gives.

use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use crate::{Binary, Operation, Reduction, Shape, Window, shape};

/// The largest magnitude of an integer element. Devices compute in `f32`, which is exact to here.
pub const LARGEST_INTEGER: i32 = 1 << 24;

/// More elements than any memory holds; the bound keeps sizes in bytes from overflowing.
const MOST_ELEMENTS: usize = usize::MAX >> (usize::BITS / 2 - 12);

/// The type of a value's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DataType {
    /// Real numbers.
    Float,
    /// Labels and indices, up to [`LARGEST_INTEGER`].
    Integer,
    /// Pixels, from 0 to 255.
    Byte,
    /// True or false, which count as 1 and 0 in arithmetic.
    Bool,
}

/// A value's shape and element type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    /// The size of each dimension; none is zero.
    pub shape: Shape,
    /// The type of the elements.
    pub data_type: DataType,
}

impl Signature {
    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }
}

type Rule<T> = Result<T, &'static str>;

fn require(condition: bool, reason: &'static str) -> Rule<()> {
    if condition { Ok(()) } else { Err(reason) }
}

impl Operation {
    /// The signature of this operation's result, or a message that names it and its inputs' shapes.
    pub fn signature(&self, inputs: &[&Signature]) -> Result<Signature, String> {
        let checked = self.shape(inputs).and_then(|shape| {
            let elements = count(&shape).filter(|&elements| elements <= MOST_ELEMENTS);
            require(elements.is_some(), "the result is too large")?;
            require(elements != Some(0), "the result would be empty")?;
            Ok(Signature { shape, data_type: self.data_type(inputs) })
        });
        checked.map_err(|reason| {
            let shapes: Vec<_> = inputs.iter().map(|input| format!("{:?}", input.shape)).collect();
            let detail = match self {
                Self::Input(Signature { shape, .. }) => format!("{shape:?}"),
                Self::Reshape(shape) | Self::Expand(shape) | Self::Permute(shape) => format!(" to {shape:?}"),
                Self::Slice { axis, start, length } => format!(" for {length} from {start} on axis {axis}"),
                _ => String::new(),
            };
            format!("{} of {}{detail}: {reason}", self.name(), shapes.join(" and "))
        })
    }

    fn data_type(&self, inputs: &[&Signature]) -> DataType {
        let shared = |inputs: &[&Signature]| {
            let first = inputs[0].data_type;
            if inputs.iter().all(|input| input.data_type == first) { first } else { DataType::Float }
        };
        match self {
            Self::Input(signature) => signature.data_type,
            Self::Cast(data_type) => *data_type,
            Self::Binary(Binary::Less | Binary::LessEqual | Binary::Equal) => DataType::Bool,
            Self::Binary(Binary::Maximum | Binary::Minimum) | Self::Concatenate { .. } => shared(inputs),
            Self::Select => shared(&inputs[1..]),
            Self::Gather { .. } | Self::Reduce { reduction: Reduction::Max, .. } => inputs[0].data_type,
            view if view.is_view() => inputs[0].data_type,
            _ => DataType::Float,
        }
    }

    fn shape(&self, inputs: &[&Signature]) -> Rule<Shape> {
        const MISMATCH: &str = "the shapes do not broadcast together";
        let shapes: smallvec::SmallVec<[&[usize]; 3]> = inputs.iter().map(|input| &input.shape[..]).collect();
        match (self, &shapes[..]) {
            (Self::Input(signature), []) => Ok(signature.shape.clone()),
            (Self::Scalar, []) => Ok(Shape::new()),
            (Self::Cast(_) | Self::Unary(_), [input]) => Ok(Shape::from_slice(input)),
            (Self::Binary(_), [left, right]) => shape::broadcast(left, right).ok_or(MISMATCH),
            (Self::Select, [condition, yes, no]) => {
                require(inputs[0].data_type == DataType::Bool, "the condition must be bool")?;
                shape::broadcast(yes, no).and_then(|both| shape::broadcast(condition, &both)).ok_or(MISMATCH)
            }
            (Self::Reduce { axes, .. }, [input]) => {
                require(axes.is_sorted_by(|a, b| a < b), "an axis is repeated or out of order")?;
                axes.iter().try_fold(Shape::from_slice(input), |shape, &axis| resized(&shape, axis, 1))
            }
            (Self::Reshape(shape), [input]) => {
                require(count(shape) == count(input), "the numbers of elements differ")?;
                Ok(shape.clone())
            }
            (Self::Expand(shape), [input]) => {
                shape::broadcast(input, shape).filter(|both| both == shape).ok_or(MISMATCH)
            }
            (Self::Permute(axes), [input]) => {
                let complete = axes.len() == input.len() && (0..input.len()).all(|axis| axes.contains(&axis));
                require(complete, "each axis must be named once")?;
                Ok(axes.iter().map(|&axis| input[axis]).collect())
            }
            (&Self::Slice { axis, start, length }, [input]) => {
                let shape = resized(input, axis, length)?;
                require(start.saturating_add(length) <= input[axis], "the range ends past the axis")?;
                Ok(shape)
            }
            (&Self::Concatenate { axis }, [first, ..]) => {
                for other in &shapes {
                    let alike = resized(other, axis, 1)? == resized(first, axis, 1)?;
                    require(alike, "the other axes must have equal sizes")?;
                }
                resized(first, axis, shapes.iter().fold(0, |sum, shape| shape[axis].saturating_add(sum)))
            }
            (&Self::Gather { axis }, [input, _]) => resized(input, axis, index_count(inputs[1])?),
            (&Self::ScatterAdd { axis, size }, [input, _]) => {
                require(input.get(axis) == Some(&index_count(inputs[1])?), "each position needs one index")?;
                resized(input, axis, size)
            }
            (Self::MatrixProduct, [left, right]) => matrix_product(left, right),
            (Self::Convolution { window, groups }, [image, weight]) => {
                convolution(image, weight, window, *groups)
            }
            (Self::TransposedConvolution { window, groups, size }, [input, weight]) => {
                let ([batch, ..], [_, channels, ..]) = (four(input)?, four(weight)?);
                let image = smallvec![batch, channels.saturating_mul(*groups), size[0], size[1]];
                require(input[1] == weight[0], CHANNELS_DIFFER)?;
                let fits = convolution(&image, weight, window, *groups)?[..] == **input;
                require(fits, "the output size does not fit the window")?;
                Ok(image)
            }
            (Self::ConvolutionWeightGradient { window, groups }, [image, gradient]) => {
                let channels = four(image)?[1] / groups.max(&1);
                let weight = smallvec![four(gradient)?[1], channels, window.kernel[0], window.kernel[1]];
                require(convolution(image, &weight, window, *groups)?[..] == **gradient, GRADIENT_DIFFERS)?;
                Ok(weight)
            }
            (Self::MaxPool(window), [image]) => pool(image, window),
            (Self::MaxPoolGradient(window), [image, gradient]) => {
                require(pool(image, window)?[..] == **gradient, GRADIENT_DIFFERS)?;
                Ok(Shape::from_slice(image))
            }
            (&Self::Attention { heads }, [queries, keys, values]) => {
                attention([queries, keys, values], heads).map(|_| Shape::from_slice(queries))
            }
            (&Self::AttentionGradient { heads }, [queries, keys, values, gradient]) => {
                require(gradient == queries, GRADIENT_DIFFERS)?;
                Ok(smallvec![attention([queries, keys, values], heads)?, 1, queries[2]])
            }
            (Self::Uniform(shape), [[8]]) if inputs[0].data_type == DataType::Byte => Ok(shape.clone()),
            _ => Err("these are not the inputs that it takes"),
        }
    }
}

const CHANNELS_DIFFER: &str = "the image's channels differ from those that the weights take";
const GRADIENT_DIFFERS: &str = "the gradient does not have the output's shape";
const WINDOW_TOO_LARGE: &str = "the window does not fit the image";

fn count(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size))
}

/// The tokens of all three.
fn attention(inputs: [&[usize]; 3], heads: usize) -> Rule<usize> {
    let [&[batch, queries, width], &[items, keys, depth], values] = inputs else {
        return Err("each must be a batch of tokens");
    };
    require([items, depth] == [batch, width], "queries and keys must have one batch size and one width")?;
    require(values == inputs[1], "there must be a value for each key")?;
    require(heads > 0 && width.is_multiple_of(heads), "the heads must divide the width")?;
    Ok(batch * (queries + 2 * keys))
}

fn resized(shape: &[usize], axis: usize, size: usize) -> Rule<Shape> {
    let mut shape = Shape::from_slice(shape);
    *shape.get_mut(axis).ok_or("there is no such axis")? = size;
    Ok(shape)
}

fn index_count(indices: &Signature) -> Rule<usize> {
    let listed = indices.data_type == DataType::Integer && indices.shape.len() == 1;
    require(listed, "the indices must be integers on one axis")?;
    Ok(indices.shape[0])
}

fn four(shape: &[usize]) -> Rule<[usize; 4]> {
    shape.try_into().or(Err("it takes four axes: batch, channels, height and width"))
}

fn matrix_product(left: &[usize], right: &[usize]) -> Rule<Shape> {
    let (depth, columns) = match (left, right) {
        ([_, _] | [_, _, _], &[depth, columns]) => (depth, columns),
        ([batch, _, _], &[other, depth, columns]) if *batch == other => (depth, columns),
        _ => return Err("it takes two matrices, or two equal batches of them"),
    };
    require(left.last() == Some(&depth), "the left side's columns differ from the right side's rows")?;
    resized(left, left.len() - 1, columns)
}

fn convolution(image: &[usize], weight: &[usize], window: &Window, groups: usize) -> Rule<Shape> {
    let ([batch, channels, height, width], [outputs, inputs, ..]) = (four(image)?, four(weight)?);
    require(inputs.checked_mul(groups) == Some(channels), CHANNELS_DIFFER)?;
    require(outputs.is_multiple_of(groups), "the groups do not divide the output channels")?;
    require(weight[2..] == window.kernel, "the weights do not have the window's size")?;
    let [height, width] = window.output_size([height, width]).ok_or(WINDOW_TOO_LARGE)?;
    Ok(smallvec![batch, outputs, height, width])
}

fn pool(image: &[usize], window: &Window) -> Rule<Shape> {
    let [batch, channels, height, width] = four(image)?;
    let [height, width] = window.output_size([height, width]).ok_or(WINDOW_TOO_LARGE)?;
    // Otherwise a window could hold nothing but padding.
    let covered = (0..2).all(|axis| 2 * window.padding[axis] <= window.kernel[axis]);
    require(
        covered && window.dilation == [1, 1],
        "a pool takes no dilation, and pads half its window at most",
    )?;
    Ok(smallvec![batch, channels, height, width])
}
