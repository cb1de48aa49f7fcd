//! Several processes that train one model.

#[cfg(feature = "mpi")]
mod engine;
#[cfg(not(feature = "mpi"))]
#[path = "no_engine.rs"]
mod engine;
mod gradients;

use std::sync::OnceLock;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::engine::Engine;
use crate::data::Share;
use crate::train::differences;
use crate::{Error, Result, Tensor};

static JOINED: OnceLock<Team> = OnceLock::new();

/// The processes that `mpirun` or Slurm started together, or else this one alone.
///
/// In a team, each process computes its [share](Share) of every batch that a [`Learner`](crate::Learner) trains or
/// validates on, and all end with the same weights and scores. Only the leader prints and writes. Every process must
/// make the same calls in the same order.
///
/// ```no_run
/// use tapetum::prelude::*;
/// use tapetum::Team;
///
/// Team::run(|team| {
///     let mut learner = Learner::pretrained(DataBlock::images("pets").load()?, "resnet34")?;
///     learner.fine_tune(2)?;
///     if team.leads() { learner.classifier()?.save("pets.safetensors") } else { Ok(()) }
/// })?;
/// # Ok::<(), tapetum::Error>(())
/// ```
pub struct Team {
    world: Place,
    /// Among the processes on this machine.
    local: Place,
    engine: Option<Engine>,
    #[cfg(feature = "cuda")]
    ring: OnceLock<crate::GpuRing>,
}

#[derive(Clone, Copy)]
struct Place {
    rank: usize,
    size: usize,
}

impl Team {
    /// Joins the processes that a launcher started with this one, if there are any, and does `work`.
    ///
    /// After an error, end the process with a failure: the launcher then stops the others, which wait for this one.
    ///
    /// # Errors
    /// Those of `work`; or if there are other processes, and this build lacks the `mpi` feature or has joined before.
    pub fn run<T>(work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let Some((engine, world, local)) = Engine::start()? else { return work(Self::current()) };
        let team = JOINED.get_or_init(|| Self::new(world, local, Some(engine)));
        work(team).inspect(|_| team.engine.iter().for_each(Engine::finish))
    }

    /// The team that this process has joined, or else a team of one.
    pub fn current() -> &'static Self {
        const ONLY: Place = Place { rank: 0, size: 1 };
        static ALONE: Team = Team::new(ONLY, ONLY, None);
        JOINED.get().unwrap_or(&ALONE)
    }

    const fn new(world: Place, local: Place, engine: Option<Engine>) -> Self {
        Self {
            world,
            local,
            engine,
            #[cfg(feature = "cuda")]
            ring: OnceLock::new(),
        }
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.world.rank
    }

    /// The number of processes.
    pub fn size(&self) -> usize {
        self.world.size
    }

    /// Its number among those on this machine, which is that of the GPU to take.
    pub fn local_rank(&self) -> usize {
        self.local.rank
    }

    /// The number of processes on this machine.
    pub fn local_size(&self) -> usize {
        self.local.size
    }

    /// Whether this is rank 0, the one process that should print and write.
    pub fn leads(&self) -> bool {
        self.rank() == 0
    }

    /// This process's part of each batch.
    pub fn share(&self) -> Share {
        Share::new(self.rank(), self.size())
    }

    /// The sums, place by place, of the equally many `values` that each process gives.
    pub fn sum(&self, values: Vec<f32>) -> Vec<f32> {
        match self.engine() {
            Some(engine) => engine.start_sum(values)(),
            None => values,
        }
    }

    /// The leader's `value`, in every process.
    pub fn adopt<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<T> {
        let Some(engine) = self.engine() else { return Ok(value) };
        let unfit =
            |cause| Error::Setting(format!("the processes cannot share a value ({cause}); run one build"));
        serde_json::from_slice(&engine.broadcast(serde_json::to_vec(&value).map_err(unfit)?)).map_err(unfit)
    }

    /// Whether `holds` in any process.
    pub(crate) fn any(&self, holds: bool) -> bool {
        self.engine().map_or(holds, |_| self.sum(vec![holds.into()])[0] > 0.0)
    }

    /// Refuses to go on with other `settings` than the leader's, whose sums would mean nothing.
    pub(crate) fn agree(&self, settings: impl FnOnce() -> Value) -> Result<()> {
        let Some(own) = self.engine().map(|_| settings()) else { return Ok(()) };
        differences(&self.adopt(own.clone())?, &own).map_or(Ok(()), |changes| {
            Err(Error::Setting(format!(
                "process {} differs from the first ({changes}); give all the same data, settings and run folder",
                self.rank()
            )))
        })
    }

    /// The rows for a whole batch of `items`, from those that each process has for its share.
    pub(crate) fn gather(&self, own: Tensor, items: usize) -> Result<Tensor> {
        if self.engine().is_none() {
            return Ok(own);
        }
        let (values, places) = (own.to_vec()?, self.share().of(items));
        let width = values.len() / own.size(0);
        // Each place is a sum of one value and zeros, and so exact.
        let mut all = vec![0.0; items * width];
        all[places.start * width..places.end * width].copy_from_slice(&values[..places.len() * width]);
        Ok(Tensor::new(&self.sum(all), &[&[items], &own.shape()[1..]].concat()))
    }

    fn engine(&self) -> Option<&Engine> {
        self.engine.as_ref().filter(|_| self.size() > 1)
    }
}

/// The number of processes that a launcher says it has started.
fn launched() -> Option<usize> {
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"].iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}
