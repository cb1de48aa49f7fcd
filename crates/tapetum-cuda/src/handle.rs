//! What the calls of all NVIDIA's libraries share: statuses, results by pointer, and handles to destroy.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tapetum_graph::Error;

/// What a library's functions return.
pub trait Status: Copy {
    /// The library's own words, if the call failed.
    fn failure(self) -> Option<String>;

    fn check(self, call: &str) -> Result<(), Error> {
        self.failure().map_or(Ok(()), |failure| Err(Error::Device(format!("{call} failed: {failure}"))))
    }
}

/// Calls a function, and names it in the error. With `out!`, its first argument receives the result.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::handle::Status::check(sys::$function($($argument),*), stringify!($function))
    };
}

macro_rules! out {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::handle::receive(|result| $crate::handle::call!($function(result, $($argument),*)))
    };
}

pub(crate) use {call, out};

/// # Safety
/// `call` writes a valid value if it succeeds.
pub unsafe fn receive<T>(call: impl FnOnce(*mut T) -> Result<(), Error>) -> Result<T, Error> {
    let mut result = MaybeUninit::uninit();
    // SAFETY: the caller's promise.
    call(result.as_mut_ptr()).map(|()| unsafe { result.assume_init() })
}

/// A library's object, with the function that destroys it.
pub struct Handle<T: Copy, S> {
    pub raw: T,
    destroy: unsafe fn(T) -> S,
}

impl<T: Copy, S> Handle<T, S> {
    /// # Safety
    /// `destroy` may be called on `raw` once, from any thread, when this is dropped.
    pub unsafe fn new(raw: T, destroy: unsafe fn(T) -> S) -> Self {
        Self { raw, destroy }
    }
}

impl<T: Copy, S> Drop for Handle<T, S> {
    fn drop(&mut self) {
        // SAFETY: promised to `new`. A failure has been, or will be, reported by another call.
        unsafe { (self.destroy)(self.raw) };
    }
}

// SAFETY: the libraries tie no object to a thread, and sharing one gives out nothing but its address.
unsafe impl<T: Copy, S> Send for Handle<T, S> {}
// SAFETY: as above.
unsafe impl<T: Copy, S> Sync for Handle<T, S> {}

/// The text that `fill` leaves in a buffer of `capacity` bytes.
pub fn text(capacity: usize, fill: impl FnOnce(*mut c_char)) -> String {
    let mut bytes = vec![0u8; capacity + 1];
    fill(bytes.as_mut_ptr().cast());
    CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into_owned()
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
