//! Prints a model as its layers.

use std::fmt;

use super::tree::join;
use super::{Module, Parameters, Parts};

impl fmt::Display for dyn Parameters + '_ {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.label().unwrap_or_default())?;
        write_children(formatter, self, "", 1)
    }
}

impl fmt::Display for dyn Module {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self as &dyn Parameters, formatter)
    }
}

impl fmt::Debug for dyn Module {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// A list has no line of its own, so its name goes in front of its items' as `prefix`.
fn write_children(
    out: &mut fmt::Formatter,
    parent: &dyn Parameters,
    prefix: &str,
    depth: usize,
) -> fmt::Result {
    let Parts::Children(children) = parent.parts() else { return Ok(()) };
    for (name, child) in children {
        let name = join(prefix, &name);
        match child.label().filter(|_| !name.is_empty()) {
            Some(label) => {
                write!(out, "\n{:indent$}{name}: {label}", "", indent = 2 * depth)?;
                write_children(out, child, "", depth + 1)?;
            }
            None => write_children(out, child, &name, depth)?,
        }
    }
    Ok(())
}
