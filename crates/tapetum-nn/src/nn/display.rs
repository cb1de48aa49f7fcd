//! Prints a model as its layers.

use std::fmt;

use super::tree::{Layer, layers};
use super::{Module, Parameters};

impl fmt::Display for dyn Parameters + '_ {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.label().unwrap_or_default())?;
        for Layer { name, label, depth, .. } in layers(self.parts()) {
            write!(formatter, "\n{:indent$}{name}: {label}", "", indent = 2 * (depth + 1))?;
        }
        Ok(())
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
