//! Running an iterator ahead of its reader, on a thread of its own.

use std::sync::mpsc::{self, IntoIter};
use std::thread::{self, JoinHandle};

/// The values of an iterator that yields them several at a time. One lot waits while the next is made.
pub(super) struct Prefetch<T> {
    values: Option<std::iter::Flatten<IntoIter<Vec<T>>>>,
    thread: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Prefetch<T> {
    pub fn start(mut lots: impl Iterator<Item = Vec<T>> + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::sync_channel(1);
        // Sending fails once the reader has gone, which is the signal to stop.
        let thread = thread::spawn(move || drop(lots.try_for_each(|lot| sender.send(lot))));
        Self { values: Some(receiver.into_iter().flatten()), thread: Some(thread) }
    }
}

impl<T> Prefetch<T> {
    /// Stops the thread. A panic there, in a user's transform say, must not pass for the end of the data.
    fn finish(&mut self) {
        self.values = None;
        if let Some(Err(panic)) = self.thread.take().map(JoinHandle::join)
            && !thread::panicking()
        {
            std::panic::resume_unwind(panic);
        }
    }
}

impl<T> Iterator for Prefetch<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let value = self.values.as_mut()?.next();
        if value.is_none() {
            self.finish();
        }
        value
    }
}

impl<T> Drop for Prefetch<T> {
    fn drop(&mut self) {
        self.finish();
    }
}
