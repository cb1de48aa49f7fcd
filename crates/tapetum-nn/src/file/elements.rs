//! Tensors to and from little-endian bytes.

use std::path::Path;

use half::{bf16, f16};
use safetensors::Dtype;
use tapetum_tensor::graph::LARGEST_INTEGER;
use tapetum_tensor::{DataType, Tensor};

use crate::nn::Weights;
use crate::{Error, Result};

pub(super) fn encode(tensor: &Tensor) -> Result<(Dtype, Vec<u8>)> {
    let values = tensor.to_vec()?.into_iter();
    Ok(match tensor.data_type() {
        DataType::Float => (Dtype::F32, values.flat_map(f32::to_le_bytes).collect()),
        DataType::Integer => (Dtype::I64, values.flat_map(|value| (value as i64).to_le_bytes()).collect()),
        DataType::Byte => (Dtype::U8, values.map(|value| value as u8).collect()),
        DataType::Bool => (Dtype::BOOL, values.map(|value| value as u8).collect()),
    })
}

/// Gathers the tensors of the file at `path`.
pub(super) struct Decoder<'a> {
    path: &'a Path,
    tensors: Weights,
}

impl<'a> Decoder<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self { path, tensors: Weights::default() }
    }

    /// `bytes` must have the length that `dtype` and `shape` give.
    pub fn add(&mut self, name: &str, dtype: Dtype, shape: &[usize], bytes: &[u8]) -> Result<()> {
        if name.rsplit('.').next() != Some("num_batches_tracked") {
            let refuse = |reason| Error::file(self.path, format!("{name:?} cannot be read: {reason}"));
            let tensor = decode(dtype, shape, bytes).map_err(refuse)?;
            // Putting it in the device's order now lets the next tensor reuse the uploaded copy's memory.
            Tensor::evaluate([&tensor])?;
            self.tensors.insert(name.into(), tensor);
        }
        Ok(())
    }

    pub fn finish(self) -> Weights {
        self.tensors
    }
}

fn decode(dtype: Dtype, shape: &[usize], bytes: &[u8]) -> Result<Tensor, String> {
    if bytes.is_empty() {
        return Err("it has no elements; remove it from the file".into());
    }
    let floats = |values: Vec<f32>| Tensor::new(&values, shape);
    let integers = |values: Vec<i64>| {
        let exact = values.iter().all(|value| value.unsigned_abs() <= LARGEST_INTEGER as u64);
        let tensor = exact.then(|| Tensor::from_integers(&values, shape));
        tensor.ok_or(format!("it holds integers beyond ±{LARGEST_INTEGER}; remove it from the file"))
    };
    Ok(match dtype {
        Dtype::F32 => match bytemuck::try_cast_slice(bytes) {
            // Nearly all of a model, which this saves copying.
            Ok(values) if cfg!(target_endian = "little") => Tensor::new(values, shape),
            _ => floats(each(bytes, f32::from_le_bytes)),
        },
        Dtype::F64 => floats(each(bytes, |bytes| f64::from_le_bytes(bytes) as f32)),
        Dtype::F16 => floats(each(bytes, |bytes| f16::from_le_bytes(bytes).to_f32())),
        Dtype::BF16 => floats(each(bytes, |bytes| bf16::from_le_bytes(bytes).to_f32())),
        Dtype::I64 => integers(each(bytes, i64::from_le_bytes))?,
        Dtype::I32 => integers(each(bytes, |bytes| i32::from_le_bytes(bytes).into()))?,
        Dtype::U8 => Tensor::from_bytes(bytes, shape),
        Dtype::BOOL => Tensor::from_bytes(bytes, shape).cast(DataType::Bool),
        other => return Err(format!("its type is {other}; convert it to float32")),
    })
}

fn each<const N: usize, T>(bytes: &[u8], convert: impl Fn([u8; N]) -> T) -> Vec<T> {
    bytes.as_chunks().0.iter().map(|&element| convert(element)).collect()
}
