//! The standard types that a module's fields may have.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use tapetum_tensor::{DataType, Tensor, Window};

use super::{Mode, Parameters, Parts, PartsMut};

macro_rules! plain {
    ($($plain:ty),*) => {$(impl Parameters for $plain {})*};
}

plain!(bool, char, f32, f64, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, (), String, &str);
plain!(DataType, Mode, Window, fn(&Tensor) -> Tensor);

/// A bare tensor is a constant: it is neither trained nor listed among the weights.
impl Parameters for Tensor {}

impl<T: ?Sized> Parameters for PhantomData<T> {}

impl<T: Parameters + ?Sized> Parameters for Box<T> {
    fn parts(&self) -> Parts<'_> {
        (**self).parts()
    }

    fn parts_mut(&mut self) -> PartsMut<'_> {
        (**self).parts_mut()
    }

    fn label(&self) -> Option<String> {
        (**self).label()
    }
}

/// Implements [`Parameters`] for a collection, from what its iterators give to a name and a child.
macro_rules! collection {
    ([$($generics:tt)*] $collection:ty, |$position:pat_param, $item:pat_param| $name:expr, $child:ident) => {
        impl<$($generics)*> Parameters for $collection {
            fn parts(&self) -> Parts<'_> {
                let children = self.iter().enumerate();
                Parts::Children(children.map(|($position, $item)| ($name.into(), $child as _)).collect())
            }

            fn parts_mut(&mut self) -> PartsMut<'_> {
                let children = self.iter_mut().enumerate();
                PartsMut::Children(children.map(|($position, $item)| ($name.into(), $child as _)).collect())
            }
        }
    };
}

collection!([T: Parameters] Option<T>, |_, child| "", child);
collection!([T: Parameters] Vec<T>, |position, child| position.to_string(), child);
collection!([T: Parameters, const N: usize] [T; N], |position, child| position.to_string(), child);
collection!([K: ToString, T: Parameters] BTreeMap<K, T>, |_, (key, child)| key.to_string(), child);

impl<A: Parameters, B: Parameters> Parameters for (A, B) {
    fn parts(&self) -> Parts<'_> {
        Parts::Children(vec![("0".into(), &self.0), ("1".into(), &self.1)])
    }

    fn parts_mut(&mut self) -> PartsMut<'_> {
        PartsMut::Children(vec![("0".into(), &mut self.0), ("1".into(), &mut self.1)])
    }
}
