//! MPI, on a thread of its own, so that sums travel while the caller computes.

use std::sync::mpsc::{Sender, channel};
use std::{env, thread};

use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};

use super::{Place, launched};
use crate::{Error, Result};

/// MPI counts elements in 32 bits.
const MOST_ELEMENTS: usize = 1 << 28;

enum Order {
    Do(Box<dyn FnOnce(&SimpleCommunicator) + Send>),
    /// The sender is dropped once MPI has been shut down.
    Finish(Sender<()>),
}

pub(super) struct Engine(Sender<Order>);

impl Engine {
    /// The engine, with this process's places in the world and on its machine, if a launcher started it.
    pub fn start() -> Result<Option<(Self, Place, Place)>> {
        if launched().is_none() && env::var_os("PMIX_RANK").is_none() {
            return Ok(None);
        }
        let ((orders, inbox), (report, started)) = (channel(), channel());
        thread::spawn(move || {
            let Some((universe, _)) = mpi::initialize_with_threading(Threading::Funneled) else { return };
            let world = universe.world();
            let place = |among: &SimpleCommunicator| Place {
                rank: among.rank() as usize,
                size: among.size() as usize,
            };
            let _ = report.send((place(&world), place(&world.split_shared(world.rank()))));
            for order in inbox {
                match order {
                    Order::Do(work) => work(&world),
                    Order::Finish(done) => return drop((universe, done)),
                }
            }
        });
        let (world, local) = started.recv().map_err(|_| {
            Error::Setting("MPI starts only once in a process; do all the work in one `Team::run`".into())
        })?;
        Ok(Some((Self(orders), world, local)))
    }

    /// Starts a sum, and gives what waits for it.
    pub fn start_sum(&self, values: Vec<f32>) -> impl FnOnce() -> Vec<f32> + use<> {
        self.order(move |world| {
            let mut sums = vec![0.0; values.len()];
            for (values, sums) in values.chunks(MOST_ELEMENTS).zip(sums.chunks_mut(MOST_ELEMENTS)) {
                world.all_reduce_into(values, sums, SystemOperation::sum());
            }
            sums
        })
    }

    pub fn broadcast(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        self.order(move |world| {
            let (leader, mut length) = (world.process_at_rank(0), bytes.len());
            leader.broadcast_into(&mut length);
            bytes.resize(length, 0);
            leader.broadcast_into(&mut bytes[..]);
            bytes
        })()
    }

    /// Waits for the other processes. One that ends without this counts as failed.
    pub fn finish(&self) {
        let (done, wait) = channel();
        let _ = self.0.send(Order::Finish(done));
        let _ = wait.recv();
    }

    fn order<T: Send + 'static, Work: FnOnce(&SimpleCommunicator) -> T + Send + 'static>(
        &self,
        work: Work,
    ) -> impl FnOnce() -> T + use<T, Work> {
        let (reply, answer) = channel();
        let _ = self.0.send(Order::Do(Box::new(move |world| drop(reply.send(work(world))))));
        move || answer.recv().expect("a team works only inside `Team::run`")
    }
}
