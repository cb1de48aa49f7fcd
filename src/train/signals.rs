//! Ctrl-C and SIGTERM, put off until a checkpoint has been written.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

struct Handlers {
    /// The latest signal that was caught, or 0.
    caught: Arc<AtomicUsize>,
    /// Handlers cannot be taken back, so they do what the system would while nobody is catching.
    act_as_usual: Arc<AtomicBool>,
    catchers: Mutex<usize>,
}

static HANDLERS: LazyLock<Handlers> = LazyLock::new(|| {
    let handlers =
        Handlers { caught: Arc::default(), act_as_usual: Arc::new(true.into()), catchers: 0.into() };
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, Arc::clone(&handlers.act_as_usual))
            .and_then(|_| flag::register_usize(signal, Arc::clone(&handlers.caught), signal as usize))
            .expect("every system lets a program handle these two");
    }
    handlers
});

/// While one of these lives, Ctrl-C and SIGTERM do not end the process, but are noted.
///
/// ```
/// use tapetum::train::{SaveCheckpoints, Signals};
///
/// let signals = Signals::catch();
/// let saver = SaveCheckpoints::every(1, "last.safetensors").stop_when(move || signals.were_caught());
/// ```
#[derive(Debug)]
pub struct Signals(());

impl Signals {
    /// Starts catching.
    pub fn catch() -> Self {
        let mut catchers = HANDLERS.catchers.lock().unwrap_or_else(PoisonError::into_inner);
        if *catchers == 0 {
            HANDLERS.caught.store(0, Ordering::SeqCst);
        }
        *catchers += 1;
        HANDLERS.act_as_usual.store(false, Ordering::SeqCst);
        Self(())
    }

    /// Whether either has come.
    pub fn were_caught(&self) -> bool {
        HANDLERS.caught.load(Ordering::SeqCst) != 0
    }

    /// Ends the process as the signal that was caught would have, so that a script around it stops too.
    /// Returns if none was.
    pub fn pass_on() {
        let signal = HANDLERS.caught.load(Ordering::SeqCst);
        if signal != 0 {
            // It fails only for a signal that it does not know.
            let _ = low_level::emulate_default_handler(signal as i32);
        }
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        let mut catchers = HANDLERS.catchers.lock().unwrap_or_else(PoisonError::into_inner);
        *catchers -= 1;
        HANDLERS.act_as_usual.store(*catchers == 0, Ordering::SeqCst);
    }
}
