//! The operation set. Its serialised names are part of the model file format.

use serde::{Deserialize, Serialize};

use crate::{DataType, Shape, Signature, Window};

/// What a node computes. Images are `[batch, channels, height, width]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// The next of the buffers that the graph is run with.
    Input(Signature),
    /// The next of the host numbers that the graph is run with.
    Scalar,
    /// Converts to a type. Integers and bytes truncate and saturate; a bool is "not zero". Floats are
    /// then held in `f32`, whatever the precision.
    Cast(DataType),
    /// A function of each element.
    Unary(Unary),
    /// A function of two broadcast inputs.
    Binary(Binary),
    /// The second input where the first is true, and the third elsewhere.
    Select,
    /// Reduces ascending `axes`, each of which stays with size 1.
    #[allow(missing_docs)]
    Reduce { reduction: Reduction, axes: Shape },
    /// The same elements in row-major order under another shape.
    Reshape(Shape),
    /// Broadcasts to a shape.
    Expand(Shape),
    /// Output axis `i` is input axis `axes[i]`.
    Permute(Shape),
    /// `length` positions from `start` along `axis`.
    #[allow(missing_docs)]
    Slice { axis: usize, start: usize, length: usize },
    /// Joins its inputs along `axis`.
    #[allow(missing_docs)]
    Concatenate { axis: usize },
    /// The positions along `axis` that the second input lists.
    #[allow(missing_docs)]
    Gather { axis: usize },
    /// Adds each position along `axis` to the one, of `size`, that the second input lists.
    #[allow(missing_docs)]
    ScatterAdd { axis: usize, size: usize },
    /// `[m, k] × [k, n]`; the left side, or both, may have one batch axis in front.
    MatrixProduct,
    /// Cross-correlates an image with weights `[outputs, inputs / groups, height, width]`.
    #[allow(missing_docs)]
    Convolution { window: Window, groups: usize },
    /// The adjoint of a convolution whose image has height and width `size`.
    #[allow(missing_docs)]
    TransposedConvolution { window: Window, groups: usize, size: [usize; 2] },
    /// The gradient of a convolution's weights, from its image and its output's gradient.
    #[allow(missing_docs)]
    ConvolutionWeightGradient { window: Window, groups: usize },
    /// The largest value in each window.
    MaxPool(Window),
    /// From a pool's image and its output's gradient: sends each to its window's first maximum.
    MaxPoolGradient(Window),
    /// For each head's run of the last axis, `softmax(queries × keysᵀ) × values`. Each input is
    /// `[batch, tokens, width]`.
    #[allow(missing_docs)]
    Attention { heads: usize },
    /// From the same and the result's gradient: the tokens of the three gradients, one after another, as
    /// `[tokens, 1, width]`.
    #[allow(missing_docs)]
    AttentionGradient { heads: usize },
    /// Numbers in `[0, 1)`, a function of the input, a key of eight bytes, and their position.
    Uniform(Shape),
}

impl Operation {
    /// Whether each output element depends only on the input elements broadcast to it.
    pub fn is_elementwise(&self) -> bool {
        matches!(self, Self::Cast(_) | Self::Unary(_) | Self::Binary(_) | Self::Select)
    }

    /// Whether the output is the input's elements, read in another way.
    pub fn is_view(&self) -> bool {
        matches!(self, Self::Reshape(_) | Self::Expand(_) | Self::Permute(_) | Self::Slice { .. })
    }

    /// A short name for messages and profiles.
    pub fn name(&self) -> String {
        let debug = match self {
            Self::Unary(function) => format!("{function:?}"),
            Self::Binary(function) => format!("{function:?}"),
            Self::Reduce { reduction, .. } => format!("{reduction:?}"),
            other => format!("{other:?}"),
        };
        let mut name = String::new();
        for letter in debug.chars().take_while(char::is_ascii_alphabetic) {
            if letter.is_ascii_uppercase() && !name.is_empty() {
                name.push(' ');
            }
            name.push(letter.to_ascii_lowercase());
        }
        name
    }
}

/// A function of one number. NaN always comes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Unary {
    Negate,
    Abs,
    Floor,
    Sqrt,
    Exp,
    Log,
    Cos,
    Sin,
    Tanh,
    Sigmoid,
    Erf,
    Relu,
    /// The number times the share of the standard normal distribution that is below it.
    Gelu,
    /// The derivative of `Gelu`. A device can compute both for little more than one.
    GeluSlope,
}

/// A function of two numbers. NaN comes through all but the comparisons, which it fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Maximum,
    Minimum,
    Less,
    LessEqual,
    Equal,
    /// Zero where the right side is at most zero, and the left side elsewhere.
    ReluGradient,
}

/// A function of many numbers. NaN always comes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// The largest.
    Max,
    /// The mean squared distance from their mean.
    Variance,
}
