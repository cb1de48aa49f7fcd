//! Convolutions, through cuDNN's graph API.
//!
//! The kernel is the first that cuDNN's heuristics rank, among those that are exact and repeatable. Nothing
//! is timed, so every run makes the same choice.

mod descriptor;
mod operation;

use std::sync::Arc;

use cudarc::cudnn::sys::cudnnBackendAttributeName_t::*;
use cudarc::cudnn::sys::cudnnBackendAttributeType_t::*;
use cudarc::cudnn::sys::cudnnBackendBehaviorNote_t::CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
use cudarc::cudnn::sys::cudnnBackendDescriptorType_t::*;
use cudarc::cudnn::sys::cudnnBackendHeurMode_t::{self, CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
use cudarc::cudnn::sys::cudnnBackendNumericalNote_t::*;
use cudarc::cudnn::sys::{self, cudnnStatus_t};
use descriptor::{Descriptor, Value};
use tapetum_graph::{Error, Storage};

use crate::driver::{Context, Stream};
use crate::handle::{Handle, call, out};
use crate::routine::{Convolution, Routine};

/// A kernel that needs more is passed over. The bound is fixed, so that free memory never changes a result.
const MOST_WORKSPACE: usize = 1 << 30;

/// One thread at a time may use it.
pub struct Cudnn {
    handle: Handle<sys::cudnnHandle_t, cudnnStatus_t>,
    context: Arc<Context>,
}

/// The descriptors are dropped in order, each before those that it refers to.
struct Execution {
    plan: Descriptor,
    _configuration: Descriptor,
    _heuristics: Descriptor,
    _graph: Arc<(Descriptor, [Descriptor; 5])>,
    /// Those of the two inputs and the result.
    ids: [usize; 3],
    workspace_bytes: usize,
    library: Arc<Cudnn>,
}

impl Cudnn {
    /// # Safety
    /// cuDNN has been opened, and the context is current.
    pub unsafe fn new(context: Arc<Context>) -> Result<Arc<Self>, Error> {
        // SAFETY: the handle is new.
        Ok(Arc::new(Self {
            handle: unsafe { Handle::new(out!(cudnnCreate())?, sys::cudnnDestroy) },
            context,
        }))
    }

    /// The kernel for a convolution whose three tensors are held as `storage`, if cuDNN has a fit one.
    pub fn choose(
        self: &Arc<Self>,
        convolution: &Convolution,
        storage: Storage,
    ) -> Result<Option<Arc<dyn Routine>>, Error> {
        let Some(parts) = operation::describe(convolution, storage)? else { return Ok(None) };
        let handle = || Value::Handle(self.handle.raw);
        let attributes = [
            (CUDNN_ATTR_OPERATIONGRAPH_OPS, Value::Descriptor(&parts[4])),
            (CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle()),
        ];
        let Some(graph) = Descriptor::new(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, &attributes)? else {
            return Ok(None);
        };
        let graph = Arc::new((graph, parts));
        let mut failure = None;
        // Kernels that cuDNN has to compile come last, since each takes a second or so.
        for (mode, compiled) in
            [(CUDNN_HEUR_MODE_A, false), (CUDNN_HEUR_MODE_FALLBACK, false), (CUDNN_HEUR_MODE_A, true)]
        {
            let Some((heuristics, configurations)) = rank(&graph.0, mode)? else { continue };
            for configuration in configurations {
                if !is_fit(&configuration, storage, compiled)? {
                    continue;
                }
                let attributes = [
                    (CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, Value::Descriptor(&configuration)),
                    (CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle()),
                ];
                // The heuristics also list kernels that then turn the shape down, not always as unsupported.
                let plan = Descriptor::new(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, &attributes);
                let Ok(Some(plan)) = plan else {
                    failure = failure.or(plan.err());
                    continue;
                };
                let workspace_bytes = plan.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)?;
                if workspace_bytes <= MOST_WORKSPACE {
                    return Ok(Some(Arc::new(Execution {
                        plan,
                        _configuration: configuration,
                        _heuristics: heuristics,
                        _graph: graph,
                        ids: convolution.operands().map(|operand| operation::IDS[operand]),
                        workspace_bytes,
                        library: self.clone(),
                    })));
                }
            }
        }
        failure.map_or(Ok(None), Err)
    }
}

impl Drop for Cudnn {
    fn drop(&mut self) {
        let _ = self.context.enter();
    }
}

/// The heuristics of a mode, and their configurations of engines, the best first.
fn rank(
    graph: &Descriptor,
    mode: cudnnBackendHeurMode_t,
) -> Result<Option<(Descriptor, Vec<Descriptor>)>, Error> {
    let attributes = [
        (CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, Value::Descriptor(graph)),
        (CUDNN_ATTR_ENGINEHEUR_MODE, Value::Choice(CUDNN_TYPE_HEUR_MODE, mode as u32)),
    ];
    let Some(heuristics) = Descriptor::new(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, &attributes)? else {
        return Ok(None);
    };
    let count = heuristics.count(CUDNN_ATTR_ENGINEHEUR_RESULTS)?;
    let configurations =
        heuristics.descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count)?;
    Ok(Some((heuristics, configurations)))
}

fn is_fit(configuration: &Descriptor, storage: Storage, compiled: bool) -> Result<bool, Error> {
    let engines =
        configuration.descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)?;
    let [engine] = &engines[..] else { return Ok(false) };
    let behaviour = engine.choices(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE)?;
    let numerics = engine.choices(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE)?;
    let mut banned = vec![
        CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC,
        CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
        CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
        CUDNN_NUMERICAL_NOTE_FFT,
        CUDNN_NUMERICAL_NOTE_WINOGRAD,
    ];
    // Tensor cores would round `f32` to TF32.
    banned.extend((storage == Storage::F32).then_some(CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
    Ok(behaviour.contains(&(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION as u32)) == compiled
        && !banned.into_iter().any(|note| numerics.contains(&(note as u32))))
}

impl Routine for Execution {
    fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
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
            call!(cudnnBackendExecute(handle, self.plan.raw(), pack.raw()))
        }
    }
}
