//! The one list of class names that every set shares.

use std::collections::{BTreeSet, HashMap};
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{Error, Result};

/// Class names in the order of a model's outputs. Dereferences to a slice of names, and serialises as one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Classes {
    names: Vec<String>,
    numbers: HashMap<String, usize>,
}

impl Classes {
    /// Classes in exactly this order. A name may appear once.
    pub fn new(names: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let classes = Self::numbered(names.into_iter().map(Into::into).collect());
        for (number, name) in classes.names.iter().enumerate() {
            require(classes.numbers[name] == number, || {
                format!("the class {name:?} is listed twice; list it once")
            })?;
        }
        Ok(classes)
    }

    /// The distinct `labels`: by value if all are whole numbers, else by code point.
    pub(crate) fn sorted<'a>(labels: impl IntoIterator<Item = &'a String>) -> Self {
        let mut distinct = BTreeSet::new();
        distinct.extend(labels);
        let mut names: Vec<String> = distinct.into_iter().cloned().collect();
        if names.iter().all(|name| name.parse::<i64>().is_ok()) {
            names.sort_by_key(|name| name.parse::<i64>().ok());
        }
        Self::numbered(names)
    }

    fn numbered(names: Vec<String>) -> Self {
        Self { numbers: names.iter().cloned().zip(0..).collect(), names }
    }

    /// The names, in order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The number of the class called `name`.
    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.numbers.get(name).copied()
    }
}

impl Deref for Classes {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.names
    }
}

impl TryFrom<Vec<String>> for Classes {
    type Error = Error;

    fn try_from(names: Vec<String>) -> Result<Self> {
        Self::new(names)
    }
}

impl From<Classes> for Vec<String> {
    fn from(classes: Classes) -> Self {
        classes.names
    }
}
