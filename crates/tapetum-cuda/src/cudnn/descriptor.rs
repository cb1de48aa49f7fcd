//! The objects of cuDNN's graph API: each is created, given attributes, finalised and then read.

use std::ffi::c_void;
use std::ptr;

use cudarc::cudnn::sys::{
    self, cudnnBackendAttributeName_t as Name, cudnnBackendAttributeType_t as Type,
    cudnnBackendDescriptorType_t as Kind, cudnnStatus_t,
};
use tapetum_graph::Error;

use crate::handle::{Handle, Status, call, receive, text};

impl Status for cudnnStatus_t {
    fn failure(self) -> Option<String> {
        (self != Self::CUDNN_STATUS_SUCCESS).then(|| {
            const CAPACITY: usize = 1024;
            // SAFETY: cuDNN writes at most that many bytes.
            let reason = text(CAPACITY, |reason| unsafe { sys::cudnnGetLastErrorString(reason, CAPACITY) });
            format!("cuDNN status {}: {}", self as u32, reason.trim())
        })
    }
}

/// An attribute's elements.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Integers(&'a [usize]),
    Float(f32),
    /// A member of the enumeration of this type.
    Choice(Type, u32),
    Handle(sys::cudnnHandle_t),
    Addresses(&'a [u64]),
    Descriptor(&'a Descriptor),
    #[cfg(test)]
    Text(&'a str),
}

pub struct Descriptor {
    handle: Handle<sys::cudnnBackendDescriptor_t, cudnnStatus_t>,
    kind: Kind,
}

impl Descriptor {
    fn empty(kind: Kind) -> Result<Self, Error> {
        // SAFETY: the descriptor is new.
        unsafe {
            let raw = receive(|raw| call!(cudnnBackendCreateDescriptor(kind, raw)))?;
            Ok(Self { handle: Handle::new(raw, sys::cudnnBackendDestroyDescriptor), kind })
        }
    }

    /// A finalised descriptor, unless cuDNN does not support what it describes.
    pub fn new(kind: Kind, attributes: &[(Name, Value)]) -> Result<Option<Self>, Error> {
        let descriptor = Self::empty(kind)?;
        for (name, value) in attributes {
            match value {
                Value::Integers(values) => {
                    let values: Vec<_> = values.iter().map(|&value| value as i64).collect();
                    descriptor.set(*name, Type::CUDNN_TYPE_INT64, &values)
                }
                #[cfg(test)]
                Value::Text(text) => {
                    descriptor.set(*name, Type::CUDNN_TYPE_CHAR, &[text.as_bytes(), &[0]].concat())
                }
                Value::Float(value) => descriptor.set(*name, Type::CUDNN_TYPE_FLOAT, &[*value]),
                Value::Choice(enumeration, member) => descriptor.set(*name, *enumeration, &[*member]),
                Value::Handle(handle) => descriptor.set(*name, Type::CUDNN_TYPE_HANDLE, &[*handle]),
                Value::Addresses(addresses) => descriptor.set(*name, Type::CUDNN_TYPE_VOID_PTR, addresses),
                Value::Descriptor(other) => {
                    descriptor.set(*name, Type::CUDNN_TYPE_BACKEND_DESCRIPTOR, &[other.raw()])
                }
            }?;
        }
        // SAFETY: the descriptors that it refers to are borrowed, and so alive.
        let status = unsafe { sys::cudnnBackendFinalize(descriptor.raw()) };
        // The thousands give a status's category.
        if status as u32 / 1000 == cudnnStatus_t::CUDNN_STATUS_NOT_SUPPORTED as u32 / 1000 {
            return Ok(None);
        }
        status.check(&format!("finalising {kind:?}")).map(|()| Some(descriptor))
    }

    pub fn raw(&self) -> sys::cudnnBackendDescriptor_t {
        self.handle.raw
    }

    fn set<T>(&self, name: Name, element: Type, values: &[T]) -> Result<(), Error> {
        // SAFETY: `new` pairs each type with elements of its size, and cuDNN copies them.
        let status = unsafe {
            sys::cudnnBackendSetAttribute(
                self.raw(),
                name,
                element,
                values.len() as i64,
                values.as_ptr().cast(),
            )
        };
        status
            .failure()
            .map_or(Ok(()), |failure| Err(Error::Device(format!("setting {name:?} failed: {failure}"))))
    }

    /// Fills the start of `values`, and returns how many elements there are.
    fn get<T>(&self, name: Name, element: Type, values: &mut [T]) -> Result<usize, Error> {
        let room = values.len() as i64;
        let start: *mut c_void = if room == 0 { ptr::null_mut() } else { values.as_mut_ptr().cast() };
        // SAFETY: the callers pair each type with elements of its size, and cuDNN writes at most `room`.
        let count = unsafe {
            receive(|count| {
                let status = sys::cudnnBackendGetAttribute(self.raw(), name, element, room, count, start);
                status.check(&format!("reading {name:?} of {:?}", self.kind))
            })
        };
        Ok(count? as usize)
    }

    pub fn integer(&self, name: Name) -> Result<usize, Error> {
        let mut value = [0i64];
        self.get(name, Type::CUDNN_TYPE_INT64, &mut value).map(|_| value[0] as usize)
    }

    /// The members of an enumeration that an attribute lists. A newer cuDNN may know more than the bindings do.
    pub fn choices(&self, name: Name, enumeration: Type) -> Result<Vec<u32>, Error> {
        let mut members = vec![0u32; 64];
        let count = self.get(name, enumeration, &mut members)?;
        members.truncate(count);
        Ok(members)
    }

    /// The number of descriptors that an attribute lists.
    pub fn count(&self, name: Name) -> Result<usize, Error> {
        self.get::<sys::cudnnBackendDescriptor_t>(name, Type::CUDNN_TYPE_BACKEND_DESCRIPTOR, &mut [])
    }

    /// The first `count` descriptors that an attribute lists. cuDNN fills in empty ones of their `kind`.
    pub fn descriptors(&self, name: Name, kind: Kind, count: usize) -> Result<Vec<Self>, Error> {
        let mut descriptors = (0..count).map(|_| Self::empty(kind)).collect::<Result<Vec<_>, _>>()?;
        let mut raw: Vec<_> = descriptors.iter().map(Self::raw).collect();
        descriptors.truncate(self.get(name, Type::CUDNN_TYPE_BACKEND_DESCRIPTOR, &mut raw)?);
        Ok(descriptors)
    }
}
