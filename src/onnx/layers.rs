//! The ONNX operators of each [`Layer`].

use super::builder::{Builder, Value};
use super::messages::Attribute;
use super::patterns::Layer;
use super::windows::convolution_attributes;
use crate::Result;

impl Layer<'_> {
    /// Applies the layer to `input`, which has `rank` axes.
    pub fn write(&self, onnx: &Builder, input: &Value, rank: usize) -> Result<Value> {
        Ok(match self {
            Self::Convolution { window, groups, weight, bias } => {
                let inputs = [input, &onnx.tensor(weight)?, &onnx.tensor(bias)?];
                onnx.apply_with("Conv", &inputs, &convolution_attributes(window, *groups))
            }
            Self::Norm { axes, epsilon, scale, shift } => {
                // The operator normalises the last axes.
                let mut order: Vec<usize> = (0..rank).collect();
                order.sort_by_key(|axis| axes.contains(axis));
                let mut back: Vec<usize> = (0..rank).collect();
                back.sort_by_key(|&axis| order[axis]);
                let inputs = [&onnx.transpose(input, &order), &onnx.tensor(scale)?, &onnx.tensor(shift)?];
                let axis = Attribute::Integer(-(axes.len() as i64));
                let attributes = [("axis", axis), ("epsilon", Attribute::Float(*epsilon))];
                onnx.transpose(&onnx.apply_with("LayerNormalization", &inputs, &attributes), &back)
            }
            Self::Mean { axes: [2, 3] } if rank == 4 => onnx.apply("GlobalAveragePool", &[input]),
            Self::Mean { axes } => onnx.apply("ReduceMean", &[input, &onnx.sizes(axes)]),
            Self::Softmax { axis } => {
                onnx.apply_with("Softmax", &[input], &[("axis", Attribute::size(*axis))])
            }
            Self::HardSigmoid { slope, offset } => {
                let line = [("alpha", Attribute::Float(*slope)), ("beta", Attribute::Float(*offset))];
                onnx.apply_with("HardSigmoid", &[input], &line)
            }
            Self::Clip { low, high } => onnx.apply("Clip", &[input, &onnx.number(*low), &onnx.number(*high)]),
        })
    }
}
