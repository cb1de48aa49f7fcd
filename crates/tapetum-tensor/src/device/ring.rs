//! Sums of tensors over the GPUs of several processes.

use tapetum_cuda::{Ring, RingId};
use tapetum_graph::Error;

use super::{Device, Kind};
use crate::Tensor;

/// A GPU's place among those that NCCL sums over.
pub struct GpuRing(Ring);

impl GpuRing {
    /// Joins `device` as number `rank` of `size`, and waits for the others. `None` unless it is a GPU.
    pub fn join(device: &Device, id: RingId, rank: usize, size: usize) -> Result<Option<Self>, Error> {
        let Kind::Cuda(cuda, _) = &device.0 else { return Ok(None) };
        Ring::join(cuda.clone(), id, rank, size).map(|ring| Some(Self(ring)))
    }

    /// Queues the sum of a vector with the one of its length that each other member gives in its turn. Plans that are
    /// queued before the result is called for run beside it.
    pub fn start_sum(
        &self,
        vector: &Tensor,
    ) -> Result<impl FnOnce() -> Result<Tensor, Error> + use<>, Error> {
        Tensor::evaluate([vector])?;
        let (sum, signature) = (self.0.start_sum(&vector.node.buffer()?)?, vector.node.signature.clone());
        Ok(move || Ok(Tensor::from_buffer(sum.take()?, signature)))
    }
}
