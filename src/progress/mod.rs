//! Progress on standard error: a bar on a terminal, and a plain line now and then anywhere else.

mod bar;
mod console;
mod listeners;

pub use bar::{Bar, note};
pub(crate) use console::Console;
pub use listeners::{data_listener, hub_listener};
