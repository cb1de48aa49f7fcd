//! The files that `torch.save` writes.

use std::path::Path;

use pytorch_reader::{DType, PytorchError, PytorchReader};
use safetensors::Dtype;

use super::elements::Decoder;
use crate::nn::Weights;
use crate::{Error, Result};

/// Nested dictionaries give dotted names.
pub(super) fn read(path: &Path) -> Result<Weights> {
    let reader = PytorchReader::new(path).map_err(|cause| match cause {
        PytorchError::Io(cause) if !path.is_file() => Error::io(path)(cause),
        cause => Error::file(path, format!("it is damaged, or `torch.save` did not write it ({cause})")),
    })?;
    let mut decoder = Decoder::new(path);
    for (name, tensor) in reader.tensors() {
        let dtype = match tensor.dtype() {
            DType::F64 => Dtype::F64,
            DType::F32 => Dtype::F32,
            DType::F16 => Dtype::F16,
            DType::BF16 => Dtype::BF16,
            DType::I64 => Dtype::I64,
            DType::I32 => Dtype::I32,
            DType::U8 => Dtype::U8,
            DType::Bool => Dtype::BOOL,
            other => {
                return Err(Error::file(
                    path,
                    format!("{name:?} is of type {other:?}; convert it to float32"),
                ));
            }
        };
        let bytes = tensor.read().map_err(|cause| Error::damaged(path, cause))?;
        decoder.add(name, dtype, tensor.shape(), &bytes)?;
    }
    Ok(decoder.finish())
}
