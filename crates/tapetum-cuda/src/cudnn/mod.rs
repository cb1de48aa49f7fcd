//! Convolutions, through cuDNN's graph API.

mod choice;
mod descriptor;
mod operation;

use std::sync::Arc;

use choice::Choice;
use cudarc::cudnn::sys::cudnnBackendAttributeName_t::*;
use cudarc::cudnn::sys::cudnnBackendDescriptorType_t::*;
use cudarc::cudnn::sys::{self, cudnnStatus_t};
use descriptor::{Descriptor, Value};
use tapetum_graph::{Error, Storage};

use crate::driver::{Context, Stream};
use crate::handle::{Handle, call, out};
use crate::routine::{Convolution, Routine};

/// One thread at a time may use it.
pub struct Cudnn {
    handle: Handle<sys::cudnnHandle_t, cudnnStatus_t>,
    context: Arc<Context>,
}

struct Execution {
    choice: Choice,
    /// Those of the two inputs and the result.
    ids: [usize; 3],
    library: Arc<Cudnn>,
}

impl Cudnn {
    /// # Safety
    /// cuDNN has been opened, and the context is current.
    pub unsafe fn new(context: Arc<Context>) -> Result<Arc<Self>, Error> {
        // SAFETY: the handle is new.
        let handle = unsafe { Handle::new(out!(cudnnCreate())?, sys::cudnnDestroy) };
        Ok(Arc::new(Self { handle, context }))
    }

    /// The kernel for a convolution whose three tensors are held as `storage`, if cuDNN has a fit one.
    pub fn choose(
        self: &Arc<Self>,
        convolution: &Convolution,
        storage: Storage,
    ) -> Result<Option<Arc<dyn Routine>>, Error> {
        let target = |kind| {
            let name = match kind {
                CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR => CUDNN_ATTR_OPERATIONGRAPH_HANDLE,
                CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR => CUDNN_ATTR_EXECUTION_PLAN_HANDLE,
                _ => return None,
            };
            Some((name, Value::Handle(self.handle.raw)))
        };
        let ids = convolution.operands().map(|operand| operation::IDS[operand]);
        let choice = choice::choose(convolution, storage, &target)?;
        Ok(choice.map(|choice| Arc::new(Execution { choice, ids, library: self.clone() }) as _))
    }
}

impl Drop for Cudnn {
    fn drop(&mut self) {
        let _ = self.context.enter();
    }
}

impl Routine for Execution {
    fn workspace_bytes(&self) -> usize {
        self.choice.workspace_bytes
    }

    unsafe fn enqueue(&self, operands: [u64; 3], workspace: u64, stream: Stream) -> Result<(), Error> {
        let attributes = [
            (CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, Value::Addresses(&operands)),
            (CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, Value::Integers(&self.ids)),
            (CUDNN_ATTR_VARIANT_PACK_WORKSPACE, Value::Addresses(&[workspace])),
        ];
        let pack = Descriptor::new(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &attributes)?;
        let pack = pack.ok_or_else(|| Error::Device("cuDNN refused the addresses of its operands".into()))?;
        let handle = self.library.handle.raw;
        // SAFETY: the caller's promise.
        unsafe {
            call!(cudnnSetStream(handle, stream.cast()))?;
            call!(cudnnBackendExecute(handle, self.choice.plan.raw(), pack.raw()))
        }
    }
}
