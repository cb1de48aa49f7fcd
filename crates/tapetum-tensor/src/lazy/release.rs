//! Drops long chains without overflowing the stack.

use std::any::Any;
use std::cell::{Cell, RefCell};

const DEEPEST: usize = 64;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static DEFERRED: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// Drops `links` now or, deep inside other calls of this function, when the outermost returns.
pub(crate) fn release(links: impl Any) {
    let depth = DEPTH.replace(DEPTH.get() + 1);
    if depth < DEEPEST {
        drop(links);
    } else {
        // While the thread exits the list may be gone, and then the links drop here.
        let _ = DEFERRED.try_with(|deferred| deferred.borrow_mut().push(Box::new(links)));
    }
    if depth == 0 {
        while let Ok(Some(links)) = DEFERRED.try_with(|deferred| deferred.borrow_mut().pop()) {
            drop(links);
        }
    }
    DEPTH.set(depth);
}
