//! The seam through which parallel work reaches the cores.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

/// Runs the loader's parallel work, so that one pool can own the cores for both loading and training.
///
/// A task never calls `run` itself, and no result depends on which thread ran which task.
pub trait Workers: Send + Sync {
    /// Calls `task` once with each number below `tasks`, and returns when all calls have.
    fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync));
}

/// The default [`Workers`]: scoped threads, started for each job.
#[derive(Clone, Copy, Debug)]
pub struct Threads(usize);

impl Threads {
    /// Up to `count` threads, the caller's included.
    pub fn new(count: usize) -> Self {
        Self(count)
    }
}

impl Default for Threads {
    /// One thread for each core.
    fn default() -> Self {
        Self(thread::available_parallelism().map_or(1, NonZero::get))
    }
}

impl Workers for Threads {
    fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        let next = AtomicUsize::new(0);
        let work = || {
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|&number| number < tasks)
                .for_each(task);
        };
        thread::scope(|scope| {
            for _ in 1..self.0.min(tasks) {
                scope.spawn(work);
            }
            work();
        });
    }
}

/// Applies `function` to every input in parallel, `grain` inputs to a task, and keeps their order.
pub(crate) fn map<Input: Send, Output: Send>(
    workers: &dyn Workers,
    inputs: impl IntoIterator<Item = Input>,
    grain: usize,
    function: impl Fn(Input) -> Output + Sync,
) -> Vec<Output> {
    let mut inputs = inputs.into_iter().peekable();
    let mut tasks: Vec<Mutex<(Vec<Input>, Vec<Output>)>> = Vec::new();
    while inputs.peek().is_some() {
        tasks.push(Mutex::new((inputs.by_ref().take(grain.max(1)).collect(), Vec::new())));
    }
    workers.run(tasks.len(), &|number| {
        let (inputs, outputs) = &mut *lock(&tasks[number]);
        outputs.extend(inputs.drain(..).map(&function));
    });
    tasks.iter().flat_map(|task| std::mem::take(&mut lock(task).1)).collect()
}

/// Locks `mutex`. A panic under the lock is already on its way to the caller, so poison adds nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
