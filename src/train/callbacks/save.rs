//! When checkpoints are written.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::train::{Callback, Checkpoint, Position, Training};
use crate::{Error, Result, Team};

/// A write that is quicker than this is never worth sparing.
const QUICK_WRITE: Duration = Duration::from_millis(100);

/// After a slower one, the fit trains this many times as long before an epoch's end brings another.
const WORK_PER_WRITE: u32 = 50;

/// Keeps the latest [`Checkpoint`]: after epochs, every few minutes within one, and when asked to stop.
pub struct SaveCheckpoints {
    write: Box<dyn FnMut(Checkpoint) -> Result<()>>,
    /// `None` stands for whichever epochs are worth a write.
    epochs: Option<usize>,
    interval: Duration,
    should_stop: Box<dyn Fn() -> bool>,
    last_write: Instant,
    write_time: Duration,
    is_due: bool,
    validation_is_next: bool,
    /// The fit as validation found it, to be written if validation is cut short.
    held: Option<Checkpoint>,
}

impl SaveCheckpoints {
    /// The default [`interval`](Self::interval).
    pub const INTERVAL: Duration = Duration::from_secs(180);

    /// Replaces the file at `path` after every so many epochs.
    ///
    /// # Panics
    /// If `epochs` is 0.
    #[track_caller]
    pub fn every(epochs: usize, path: impl Into<PathBuf>) -> Self {
        assert!(epochs > 0, "checkpoints come every 1 or more epochs");
        let path = path.into();
        Self { epochs: Some(epochs), ..Self::with(move |checkpoint| checkpoint.save(&path)) }
    }

    /// Calls `write` after each epoch but the last, whose result is the model itself. Where epochs are so
    /// short that writing would take over 2% of the time, it leaves some out.
    pub fn with(write: impl FnMut(Checkpoint) -> Result<()> + 'static) -> Self {
        Self {
            write: Box::new(write),
            epochs: None,
            interval: Self::INTERVAL,
            should_stop: Box::new(|| false),
            last_write: Instant::now(),
            write_time: Duration::ZERO,
            is_due: false,
            validation_is_next: false,
            held: None,
        }
    }

    /// Also writes after the first batch that ends this long after the last write.
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    /// Asks `should_stop` after each batch. Once it says so, a checkpoint is written and the fit ends with
    /// [`Error::Interrupted`].
    pub fn stop_when(self, should_stop: impl Fn() -> bool + 'static) -> Self {
        Self { should_stop: Box::new(should_stop), ..self }
    }

    fn is_due_after_epoch(&self, training: &Training) -> bool {
        let (next, last) = training.epoch_of_total();
        let is_cheap =
            self.write_time < QUICK_WRITE || self.last_write.elapsed() >= self.write_time * WORK_PER_WRITE;
        self.epochs.map_or(next <= last && is_cheap, |epochs| (next - 1).is_multiple_of(epochs))
    }

    fn save(&mut self, checkpoint: Checkpoint) -> Result<()> {
        // The others must go on until the leader has written, and its end then ends them.
        if !Team::current().leads() {
            self.last_write = Instant::now();
            return Ok(());
        }
        let start = Instant::now();
        (self.write)(checkpoint)?;
        (self.last_write, self.write_time) = (Instant::now(), start.elapsed());
        if (self.should_stop)() { Err(Error::Interrupted) } else { Ok(()) }
    }
}

impl Callback for SaveCheckpoints {
    fn before_fit(&mut self, _: &mut Training) -> Result<()> {
        (self.last_write, self.held) = (Instant::now(), None);
        Ok(())
    }

    fn after_validation_batch(&mut self, _: &mut Training, _: usize) -> Result<()> {
        self.held.take_if(|_| (self.should_stop)()).map_or(Ok(()), |held| self.save(held))
    }

    fn wants_checkpoint(&mut self, training: &Training) -> bool {
        let Position { batch, .. } = training.position;
        self.held = None;
        self.is_due = (self.should_stop)()
            || self.last_write.elapsed() >= self.interval
            || batch == 0 && self.is_due_after_epoch(training);
        self.validation_is_next = batch == training.data.train().batch_count();
        self.is_due || self.validation_is_next
    }

    fn on_checkpoint(&mut self, checkpoint: Checkpoint) -> Result<()> {
        self.held = self.validation_is_next.then(|| checkpoint.clone());
        if self.is_due { self.save(checkpoint) } else { Ok(()) }
    }
}
