//! Thread-local settings that hold for the length of a call.

use std::cell::RefCell;
use std::thread::LocalKey;

/// Runs `body` with `setting` changed to `value`, and restores it even after a panic.
pub(crate) fn with<T, R>(setting: &'static LocalKey<RefCell<T>>, value: T, body: impl FnOnce() -> R) -> R {
    struct Restore<T: 'static>(&'static LocalKey<RefCell<T>>, T);

    impl<T> Drop for Restore<T> {
        fn drop(&mut self) {
            self.0.with_borrow_mut(|current| std::mem::swap(current, &mut self.1));
        }
    }

    let _restore = Restore(setting, setting.replace(value));
    body()
}
