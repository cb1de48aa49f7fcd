//! Worker threads that stay awake through a step and sleep between steps.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Longer than the host needs to record the next step, so that training never pays for a wake-up.
const STAY_AWAKE: Duration = Duration::from_millis(2);

/// The bit of `Shared::inside` that keeps workers out.
const CLOSED: usize = 1 << (usize::BITS - 1);

/// On a cache line of its own, since one core writes it while others spin.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicUsize);

struct Job<'a> {
    tasks: usize,
    /// Takes the task's number and the worker's.
    work: &'a (dyn Fn(usize, usize) + Sync),
}

#[derive(Default)]
struct Shared {
    /// Valid while `inside` is not `CLOSED` or counts a worker.
    job: AtomicPtr<Job<'static>>,
    generation: Counter,
    inside: Counter,
    /// The next task of each worker's share.
    next: Vec<Counter>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    stop: AtomicBool,
}

impl Shared {
    /// Runs a worker's own share of the tasks, which keeps its slice of the batch in its cache from
    /// one kernel to the next, and then helps with the others'.
    fn drain(&self, job: &Job, worker: usize) {
        let threads = self.next.len();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for owner in (worker..threads).chain(0..worker) {
                let (next, end) = (&self.next[owner].0, job.tasks * (owner + 1) / threads);
                while next.load(Relaxed) < end {
                    let task = next.fetch_add(1, Relaxed);
                    if task < end {
                        (job.work)(task, worker);
                    }
                }
            }
        }));
        if let Err(payload) = outcome {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
        }
    }

    fn serve(&self, worker: usize) {
        let mut seen = 0;
        while !self.stop.load(Acquire) {
            let idle_since = Instant::now();
            if !spin_until(|| self.generation.0.load(Acquire) != seen, || idle_since.elapsed() > STAY_AWAKE) {
                thread::park();
                continue;
            }
            seen = self.generation.0.load(Acquire);
            if self.inside.0.fetch_add(1, SeqCst) & CLOSED == 0 {
                // SAFETY: `Pool::run` keeps the job alive until `inside` counts no worker.
                self.drain(unsafe { &*self.job.load(Acquire) }, worker);
            }
            self.inside.0.fetch_sub(1, Release);
        }
    }
}

/// Whether `ready` came true before `give_up` did. Yields now and then, for busy machines.
fn spin_until(ready: impl Fn() -> bool, give_up: impl Fn() -> bool) -> bool {
    loop {
        for _ in 0..512 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if give_up() {
            return false;
        }
        thread::yield_now();
    }
}

/// Runs one job at a time. The calling thread is worker 0.
pub(crate) struct Pool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
}

impl Pool {
    pub fn new(threads: usize) -> std::io::Result<Self> {
        let next = (0..threads).map(|_| Counter::default()).collect();
        let shared = Arc::new(Shared { next, inside: Counter(CLOSED.into()), ..Shared::default() });
        let mut pool = Self { shared, workers: Vec::new() };
        for worker in 1..threads {
            let shared = pool.shared.clone();
            let builder = thread::Builder::new().name(format!("tapetum-{worker}"));
            pool.workers.push(builder.spawn(move || shared.serve(worker))?);
        }
        Ok(pool)
    }

    pub fn threads(&self) -> usize {
        self.workers.len() + 1
    }

    /// Calls `work(task, worker)` once for each task, and returns when all have ended.
    pub fn run(&mut self, tasks: usize, work: &(dyn Fn(usize, usize) + Sync)) {
        if tasks <= 1 || self.workers.is_empty() {
            return (0..tasks).for_each(|task| work(task, 0));
        }
        let (shared, job) = (&*self.shared, Job { tasks, work });
        for (owner, next) in shared.next.iter().enumerate() {
            next.0.store(tasks * owner / self.threads(), Relaxed);
        }
        shared.job.store((&raw const job).cast_mut().cast(), Release);
        shared.inside.0.fetch_and(!CLOSED, SeqCst);
        shared.generation.0.fetch_add(1, Release);
        self.workers.iter().for_each(|worker| worker.thread().unpark());
        shared.drain(&job, 0);
        // A worker that is still waking up is not waited for: it finds the job closed.
        shared.inside.0.fetch_or(CLOSED, SeqCst);
        spin_until(|| shared.inside.0.load(Acquire) == CLOSED, || false);
        let panic = shared.panic.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(payload) = panic {
            resume_unwind(payload);
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.stop.store(true, Release);
        for worker in self.workers.drain(..) {
            worker.thread().unpark();
            // Workers catch the panics of their tasks, so there is none to pass on.
            let _ = worker.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once() {
        let mut pool = Pool::new(5).unwrap();
        for tasks in (0..40).cycle().take(400) {
            let counts: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
            pool.run(tasks, &|task, _| _ = counts[task].fetch_add(1, Relaxed));
            assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
        }
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_lives_on() {
        let mut pool = Pool::new(3).unwrap();
        assert!(catch_unwind(AssertUnwindSafe(|| pool.run(9, &|task, _| assert_ne!(task, 7)))).is_err());
        let sum = AtomicUsize::new(0);
        pool.run(9, &|task, _| _ = sum.fetch_add(task, Relaxed));
        assert_eq!(sum.into_inner(), 36);
    }
}
