//! The memory that a fit on images will take, known from its step's plan before anything is allocated.

use super::{Learner, Phase};
use crate::data::{DataLoaders, Normalization, memory_ceiling};
use crate::graph::Storage;
use crate::graph::plan::{Place, Plan};
use crate::nn::{Mode, Module};
use crate::{DataType, Device, Error, RandomState, Result, Team, Tensor, Trace};

/// The program and its threads.
const OVERHEAD_BYTES: u64 = 96 << 20;

/// The weights, and as much again for each of: the pretrained original, the two that the kernels' encodings
/// take, and the spare buffers that the device keeps.
const WEIGHT_COPIES: u64 = 5;

/// Copies of a batch's pixels: on the device, in hand, waiting and being built.
const BATCHES_IN_FLIGHT: u64 = 4;

/// The smallest batch that every model can train on.
const SMALLEST_BATCH: usize = 2;

impl<Model: Module> Learner<Model> {
    /// Refuses batches of images that cannot fit in the memory that this process may have, or in its GPU's,
    /// and names a size that would.
    ///
    /// Each fit starts with this, since the system would otherwise kill the process without a word.
    ///
    /// It lets pass what it cannot judge: data that is not from a `DataBlock`, a forward pass of your own, and
    /// a system that does not tell its [limit](memory_ceiling).
    pub fn check_memory(&self, phases: &[Phase]) -> Result<()> {
        let team = Team::current();
        let host_memory = || Some(memory_ceiling()? / team.local_size() as u64);
        let (Ok((loaders, normalization)), None, Some(ceiling)) =
            (self.data.image_source(), &self.forward, Device::current().own_memory().or_else(host_memory))
        else {
            return Ok(());
        };
        let footprint =
            |images: usize| self.footprint(phases, loaders, normalization, images.div_ceil(team.size()));
        let batch_size = loaders.train.batch_size();
        let needed = footprint(batch_size)?;
        if needed <= ceiling {
            return Ok(());
        }
        // The size that is named leaves a tenth spare, since free memory moves.
        let mut fitting = None;
        let mut open = SMALLEST_BATCH..batch_size;
        while !open.is_empty() {
            let middle = open.start.midpoint(open.end);
            if footprint(middle)? <= ceiling / 10 * 9 {
                (fitting, open.start) = (Some(middle), middle + 1);
            } else {
                open.end = middle;
            }
        }
        let remedy = fitting
            .map_or("no batch size fits, so give a smaller image size or model".into(), |size| {
                format!("give a batch size of {size} or less")
            });
        Err(Error::Setting(format!(
            "training on batches of {batch_size} images of {} needs {} MiB of memory, and there are {} MiB; {remedy}",
            loaders.preprocess().size,
            needed >> 20,
            ceiling >> 20,
        )))
    }

    /// Names a batch size if memory ran out after all, as when another program has taken some.
    pub(super) fn with_smaller_batch(&self, error: Error) -> Error {
        let batch_size = self.data.train().batch_size();
        match error {
            Error::Tensor(tapetum_tensor::Error::OutOfMemory { bytes }) if batch_size > SMALLEST_BATCH => {
                Error::Setting(format!(
                    "memory ran out in batches of {batch_size}, when {} MiB more were needed; try a batch size of {}",
                    bytes.div_ceil(1 << 20),
                    batch_size.div_ceil(2),
                ))
            }
            error => error,
        }
    }

    /// The most bytes that any of `phases` holds, with batches of so many `images`.
    fn footprint(
        &self,
        phases: &[Phase],
        loaders: &DataLoaders,
        normalization: &Normalization,
        images: usize,
    ) -> Result<u64> {
        Tensor::evaluate(self.model.weights().values())?;
        let shape = loaders.preprocess().batch_shape(images);
        let mut most = 0;
        for current in 1..=phases.len() {
            let (mut model, random) = (self.model.clone_boxed(), RandomState::current());
            Phase::freeze_as_after(&phases[..current], &mut *model);
            let pixels = Tensor::zeros(&shape).cast(DataType::Byte);
            let outputs = model.forward(&normalization.apply(&pixels), Mode::Train);
            random.restore();
            let gradients = outputs.sum().backward();
            let gradients = Vec::from_iter(gradients.iter());
            let bytes = |elements: usize| 4 * elements as u64;
            let trained = bytes(gradients.iter().map(|gradient| gradient.elements()).sum());
            let (weights, moments) =
                (bytes(model.parameter_count()), trained * self.optimizer.moments().len() as u64);
            // A step holds the old and the new of both, and writing a checkpoint takes two more copies.
            let state = WEIGHT_COPIES * weights + trained + 2 * moments + 2 * (weights + moments);
            // The kernels' own buffers grow with the batch too: by up to a third of the plan, in ResNets.
            most = most.max(state + working_bytes(&gradients)? / 3 * 4);
        }
        let pixels = BATCHES_IN_FLIGHT * shape.iter().product::<usize>() as u64;
        let cache =
            if Device::current().own_memory().is_none() { loaders.train.cache_usage().memory } else { 0 };
        Ok(most + pixels + cache + OVERHEAD_BYTES)
    }
}

/// What computing `outputs` would allocate.
fn working_bytes(outputs: &[&Tensor]) -> Result<u64> {
    let trace = Trace::new(outputs);
    let storage = |input: &Tensor| match input.data_type() {
        DataType::Byte | DataType::Bool => Storage::U8,
        DataType::Float | DataType::Integer => Storage::F32,
    };
    let storages = Vec::from_iter(trace.inputs.iter().map(storage));
    let plan = Plan::new(&trace.graph, &storages, Device::current().precision())?;
    let returned = plan.slots.iter().filter(|slot| slot.place == Place::Output);
    Ok((plan.arena_bytes + returned.map(|slot| slot.elements * slot.storage.bytes()).sum::<usize>()) as u64)
}
