//! Fields whose names are chosen at run time.

use std::ops::{Deref, DerefMut};

use super::{Parameters, Parts, PartsMut};

/// A part under a name of its own, for a field that is marked `#[module(flatten)]`. It lets one struct
/// follow the weight names of several publishers.
#[derive(Clone, Debug)]
pub(crate) struct Named<T> {
    name: String,
    part: T,
}

impl<T> Named<T> {
    /// `name` may hold dots.
    pub fn new(name: impl Into<String>, part: T) -> Self {
        Self { name: name.into(), part }
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

impl<T: Parameters> Parameters for Named<T> {
    fn parts(&self) -> Parts<'_> {
        Parts::Children(vec![(self.name.clone().into(), &self.part)])
    }

    fn parts_mut(&mut self) -> PartsMut<'_> {
        PartsMut::Children(vec![(self.name.clone().into(), &mut self.part)])
    }
}

impl<T> Deref for Named<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.part
    }
}

impl<T> DerefMut for Named<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.part
    }
}
