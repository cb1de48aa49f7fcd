//! What a device must do to run graphs.

use std::any::Any;
use std::sync::Arc;

use crate::Graph;

/// Why a computation could not run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The graph breaks a shape rule.
    #[error("the graph is not valid: {0}")]
    Invalid(String),
    /// An index or a label lies outside its axis.
    #[error("index {index} is out of range for an axis of {size}; labels and indices run from 0 to {}", size - 1)]
    #[allow(missing_docs)]
    IndexOutOfRange { index: i64, size: usize },
    /// The device has too little memory.
    #[error("could not allocate {} MiB; use a smaller batch or image size", bytes >> 20)]
    #[allow(missing_docs)]
    OutOfMemory { bytes: usize },
    /// The device cannot be used as asked.
    #[error("{0}")]
    Device(String),
}

impl Error {
    /// Converts an element to a position on an axis of `size`.
    pub fn check_index(index: f64, size: usize) -> Result<usize, Self> {
        let inside = index >= 0.0 && index < size as f64;
        if inside { Ok(index as usize) } else { Err(Self::IndexOutOfRange { index: index as i64, size }) }
    }
}

/// How exactly a device computes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// Images are stored and multiplied in 16 bits. Weights, sums and logits stay in `f32`.
    #[default]
    Mixed,
    /// Everything is `f32`.
    F32,
}

/// How elements are held in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Floats and integers.
    F32,
    /// Floats cut to their upper 16 bits.
    Bf16,
    /// Bytes and bools.
    U8,
}

impl Storage {
    /// The size of one element.
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::Bf16 => 2,
            Self::U8 => 1,
        }
    }
}

/// Elements on their way to a device.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum HostData<'a> {
    F32(&'a [f32]),
    U8(&'a [u8]),
}

/// An immutable value on a device, dense in [`memory_order`](crate::shape::memory_order).
pub trait Buffer: Any + Send + Sync {
    /// The number of elements.
    fn elements(&self) -> usize;

    /// Copies the elements to the host, in memory order.
    fn read(&self) -> Result<Vec<f32>, Error>;
}

/// Something that runs graphs.
pub trait Backend: Send + Sync {
    /// A description for people, such as `cpu (avx2, 2 threads)`.
    fn name(&self) -> String;

    /// How exactly it computes.
    fn precision(&self) -> Precision;

    /// The bytes of memory that it has apart from the host's, if it computes in such.
    fn own_memory(&self) -> Option<u64> {
        None
    }

    /// Copies elements to the device.
    fn upload(&self, data: HostData) -> Result<Arc<dyn Buffer>, Error>;

    /// Computes the graph's outputs. Inputs may come from any back end.
    fn run(
        &self,
        graph: &Graph,
        inputs: &[Arc<dyn Buffer>],
        scalars: &[f32],
    ) -> Result<Vec<Arc<dyn Buffer>>, Error>;
}
