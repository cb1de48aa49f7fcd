//! Keeping the team's models equal: one start, and one gradient for each step.

use super::Team;
use crate::nn::Module;
use crate::{Gradients, Result, Tensor};

/// A bucket of gradients is sent once it has this many elements, while the backward pass goes on to the next.
const BUCKET_ELEMENTS: usize = 4 << 20;

/// Gives a sum that has been started.
type Pending = Box<dyn FnOnce() -> Result<Tensor>>;

impl Team {
    /// Gives `model` the leader's weights, and readies the current device for the sums of a fit.
    pub(crate) fn start_fit(&self, model: &mut dyn Module) -> Result<()> {
        if self.engine().is_none() {
            return Ok(());
        }
        #[cfg(feature = "cuda")]
        self.join_gpus()?;
        let mut weights = model.weights();
        for weight in weights.values_mut() {
            let own = if self.leads() { weight.to_vec()? } else { vec![0.0; weight.elements()] };
            *weight = Tensor::new(&self.sum(own), weight.shape());
        }
        Ok(model.load_weights(&weights)?)
    }

    /// The loss and gradients of a whole batch of `items`, from those of each process's share. The running
    /// statistics of `model` become their mean over the shares too.
    pub(crate) fn pool(
        &self,
        model: &dyn Module,
        loss: Tensor,
        gradients: Gradients,
        items: usize,
    ) -> Result<(Tensor, Gradients)> {
        if self.engine().is_none() {
            return Ok((loss, gradients));
        }
        let mut statistics = model.statistics();
        statistics.retain(|(_, statistic)| !statistic.is_frozen());
        let mut parameters = model.parameters();
        parameters.retain(|(_, parameter)| gradients.get(parameter).is_some());
        // In the order that the step computes them.
        parameters.reverse();
        let forward =
            [loss.detach()].into_iter().chain(statistics.iter().map(|(_, statistic)| statistic.get()));
        let backward = parameters.iter().filter_map(|(_, parameter)| gradients.get(parameter).cloned());
        let own = Vec::from_iter(forward.chain(backward));
        drop((loss, gradients));

        let mut means =
            self.weighted_sums(own, self.share().of(items).len() as f32 / items as f32)?.into_iter();
        let (loss, mut gradients) = (means.next().expect("the loss comes first"), Gradients::default());
        statistics.iter().zip(&mut means).for_each(|((_, statistic), mean)| statistic.set(&mean));
        parameters.iter().zip(means).for_each(|((_, parameter), mean)| gradients.set(parameter, mean));
        Ok((loss, gradients))
    }

    fn weighted_sums(&self, tensors: Vec<Tensor>, weight: f32) -> Result<Vec<Tensor>> {
        let mut buckets: Vec<Vec<Tensor>> = Vec::new();
        for tensor in tensors {
            match buckets.last_mut() {
                Some(last) if last.iter().map(Tensor::elements).sum::<usize>() < BUCKET_ELEMENTS => {
                    last.push(tensor)
                }
                _ => buckets.push(vec![tensor]),
            }
        }
        // All are joined before any is computed, since a part that was still alive would be stored as well.
        let joined = Vec::from_iter(buckets.into_iter().map(|bucket| {
            let shapes = Vec::from_iter(bucket.iter().map(|tensor| tensor.shape().to_vec()));
            let parts = Vec::from_iter(bucket.iter().map(|tensor| to_vector(tensor) * weight));
            (shapes, Tensor::concatenate(&parts, 0))
        }));
        let started = joined.into_iter().map(|(shapes, vector)| Ok((shapes, self.start_sum(&vector)?)));
        let mut sums = Vec::new();
        for (shapes, pending) in started.collect::<Result<Vec<_>>>()? {
            let (vector, mut end) = (pending()?, 0);
            for shape in shapes {
                let start = end;
                end += shape.iter().product::<usize>();
                sums.push(from_vector(&vector.slice(0, start..end), &shape));
            }
        }
        Ok(sums)
    }

    fn start_sum(&self, vector: &Tensor) -> Result<Pending> {
        #[cfg(feature = "cuda")]
        if let Some(ring) = self.ring.get().filter(|_| crate::Device::current().own_memory().is_some()) {
            let sum = ring.start_sum(vector)?;
            return Ok(Box::new(move || Ok(sum()?)));
        }
        let sum = self.engine().expect("there are other processes").start_sum(vector.to_vec()?);
        let length = vector.elements();
        Ok(Box::new(move || Ok(Tensor::new(&sum(), &[length]))))
    }

    /// Links the GPUs, if every process has one, and proves the link on a sum whose result is known.
    #[cfg(feature = "cuda")]
    fn join_gpus(&self) -> Result<()> {
        use crate::cuda::RingId;

        let device = crate::Device::current();
        if self.any(device.own_memory().is_none()) || self.ring.get().is_some() {
            return Ok(());
        }
        let id = self.adopt(if self.leads() { RingId::new()?.0.to_vec() } else { Vec::new() })?;
        let id = RingId(id.try_into().expect("the leader made it"));
        crate::GpuRing::join(&device, id, self.rank(), self.size())?
            .into_iter()
            .for_each(|ring| drop(self.ring.set(ring)));
        let trial = Vec::from_iter((0..4099_u16).map(|place| f32::from(place) + self.rank() as f32));
        let total = self.start_sum(&Tensor::new(&trial, &[trial.len()]))?()?.to_vec()?;
        crate::error::require(total == self.sum(trial), || {
            "the GPUs' trial sum is wrong; train in one process, or on processors (--device cpu)".into()
        })
    }
}

/// Filters lie in memory with their channels last, and stay so.
fn to_vector(tensor: &Tensor) -> Tensor {
    let in_order = if tensor.rank() == 4 { tensor.permute(&[0, 2, 3, 1]) } else { tensor.clone() };
    in_order.reshape(&[tensor.elements()])
}

fn from_vector(vector: &Tensor, shape: &[usize]) -> Tensor {
    match *shape {
        [filters, channels, height, width] => {
            vector.reshape(&[filters, height, width, channels]).permute(&[0, 3, 1, 2])
        }
        _ => vector.reshape(shape),
    }
}
