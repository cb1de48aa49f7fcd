//! Matrix products, through cuBLASLt.
//!
//! Its matrices are column-major, so a row-major `left × right` is asked for as `rightᵀ × leftᵀ`: A is the
//! right side, and B the left.

use std::ffi::c_void;
use std::mem;
use std::sync::Arc;

use cudarc::cublaslt::sys::cublasLtMatmulPreferenceAttributes_t::*;
use cudarc::cublaslt::sys::cublasLtMatrixLayoutAttribute_t::*;
use cudarc::cublaslt::sys::cudaDataType_t::{CUDA_R_16BF, CUDA_R_32F};
use cudarc::cublaslt::sys::{self, cublasStatus_t};
use tapetum_graph::{Error, Storage};

use crate::driver::{Context, Stream};
use crate::handle::{Handle, Status, call, out};
use crate::routine::{ALIGNMENT, Product, Request, Routine};

/// What NVIDIA recommends for Hopper.
const MOST_WORKSPACE: u64 = 32 << 20;

/// `CUBLAS_OP_T`, which only the bindings of plain cuBLAS name.
const TRANSPOSE: i32 = 1;

impl Status for cublasStatus_t {
    fn failure(self) -> Option<String> {
        (self != Self::CUBLAS_STATUS_SUCCESS).then(|| format!("{self:?}"))
    }
}

type Owned<T> = Handle<T, cublasStatus_t>;

/// Sets an attribute of a descriptor to a value of the type that the attribute has.
macro_rules! set {
    ($function:ident($descriptor:expr, $attribute:expr, $value:expr)) => {{
        let value = $value;
        call!($function($descriptor.raw, $attribute, (&raw const value).cast(), size_of_val(&value)))
    }};
}

pub struct Cublas {
    handle: Owned<sys::cublasLtHandle_t>,
    context: Arc<Context>,
}

/// A product in cuBLASLt's terms. Describing one needs no GPU.
struct Description {
    operation: Owned<sys::cublasLtMatmulDesc_t>,
    /// Those of A, B and the result.
    layouts: [Owned<sys::cublasLtMatrixLayout_t>; 3],
    preference: Owned<sys::cublasLtMatmulPreference_t>,
}

struct Multiplication {
    description: Description,
    chosen: sys::cublasLtMatmulHeuristicResult_t,
    library: Arc<Cublas>,
}

impl Description {
    fn new(product: &Product, inputs: Storage, result: Storage) -> Result<Self, Error> {
        let Product { batch, rows, depth, columns, transposed, leading, batch_stride } = *product;
        // SAFETY: each descriptor is new, and each attribute gets the type that `cublasLt.h` gives it.
        unsafe {
            let layout = |storage, [height, width]: [usize; 2], leading: usize, batch_stride: usize| {
                let element = if storage == Storage::Bf16 { CUDA_R_16BF } else { CUDA_R_32F };
                let layout =
                    out!(cublasLtMatrixLayoutCreate(element, height as u64, width as u64, leading as i64))?;
                let layout = Handle::new(layout, sys::cublasLtMatrixLayoutDestroy);
                if batch > 1 {
                    set!(cublasLtMatrixLayoutSetAttribute(
                        layout,
                        CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                        batch as i32
                    ))?;
                    let attribute = CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET;
                    set!(cublasLtMatrixLayoutSetAttribute(layout, attribute, batch_stride as i64))?;
                }
                Ok::<_, Error>(layout)
            };
            let layouts = [
                layout(
                    inputs,
                    if transposed { [depth, columns] } else { [columns, depth] },
                    leading,
                    batch_stride,
                )?,
                layout(inputs, [depth, rows], depth, rows * depth)?,
                layout(result, [columns, rows], columns, rows * columns)?,
            ];

            // Unlike `CUBLAS_COMPUTE_32F_FAST_TF32`, this never rounds `f32` inputs.
            let operation =
                out!(cublasLtMatmulDescCreate(sys::cublasComputeType_t::CUBLAS_COMPUTE_32F, CUDA_R_32F))?;
            let operation = Handle::new(operation, sys::cublasLtMatmulDescDestroy);
            if transposed {
                let attribute = sys::cublasLtMatmulDescAttributes_t::CUBLASLT_MATMUL_DESC_TRANSA;
                set!(cublasLtMatmulDescSetAttribute(operation, attribute, TRANSPOSE))?;
            }

            let preference =
                Handle::new(out!(cublasLtMatmulPreferenceCreate())?, sys::cublasLtMatmulPreferenceDestroy);
            set!(cublasLtMatmulPreferenceSetAttribute(
                preference,
                CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                MOST_WORKSPACE
            ))?;
            // The other schemes add the parts of a split sum in the result's type.
            let scheme = sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32;
            for (attribute, value) in [
                (CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, scheme),
                (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, ALIGNMENT as u32),
                (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, ALIGNMENT as u32),
                (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, ALIGNMENT as u32),
                (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, ALIGNMENT as u32),
            ] {
                set!(cublasLtMatmulPreferenceSetAttribute(preference, attribute, value))?;
            }
            Ok(Self { operation, layouts, preference })
        }
    }
}

impl Cublas {
    /// # Safety
    /// cuBLASLt has been opened, and the context is current.
    pub unsafe fn new(context: Arc<Context>) -> Result<Arc<Self>, Error> {
        // SAFETY: the handle is new.
        let handle = unsafe { Handle::new(out!(cublasLtCreate())?, sys::cublasLtDestroy) };
        Ok(Arc::new(Self { handle, context }))
    }

    /// The kernel that cuBLASLt's heuristics rank first, if it has any for the product.
    pub fn choose(
        self: &Arc<Self>,
        product: &Product,
        request: &Request,
    ) -> Result<Option<Arc<dyn Routine>>, Error> {
        if [product.batch, product.rows, product.depth, product.columns]
            .iter()
            .any(|&size| size > i32::MAX as usize)
        {
            return Ok(None);
        }
        let description = Description::new(product, request.inputs, request.result)?;
        let (handle, operation, preference) =
            (self.handle.raw, description.operation.raw, description.preference.raw);
        let [a, b, result] = description.layouts.each_ref().map(|layout| layout.raw);
        // SAFETY: zeros are a valid answer, and there is room for the one that is asked for.
        let (status, chosen, count) = unsafe {
            let (mut chosen, mut count) = (mem::zeroed::<sys::cublasLtMatmulHeuristicResult_t>(), 0);
            let status = sys::cublasLtMatmulAlgoGetHeuristic(
                handle,
                operation,
                a,
                b,
                result,
                result,
                preference,
                1,
                &mut chosen,
                &mut count,
            );
            (status, chosen, count)
        };
        if status == cublasStatus_t::CUBLAS_STATUS_NOT_SUPPORTED {
            return Ok(None);
        }
        status.check("cublasLtMatmulAlgoGetHeuristic")?;
        let found = count > 0 && chosen.state == cublasStatus_t::CUBLAS_STATUS_SUCCESS;
        Ok(found.then(|| Arc::new(Multiplication { description, chosen, library: self.clone() }) as _))
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        let _ = self.context.enter();
    }
}

impl Routine for Multiplication {
    fn workspace_bytes(&self) -> usize {
        self.chosen.workspaceSize
    }

    unsafe fn enqueue(&self, operands: [u64; 3], workspace: u64, stream: Stream) -> Result<(), Error> {
        let [left, right, result] = operands.map(|address| address as *mut c_void);
        let [a, b, result_layout] = self.description.layouts.each_ref().map(|layout| layout.raw);
        let (one, zero) = (1f32, 0f32);
        // SAFETY: the caller's promise. Both scales are read before the call returns.
        unsafe {
            call!(cublasLtMatmul(
                self.library.handle.raw,
                self.description.operation.raw,
                (&raw const one).cast(),
                right,
                a,
                left,
                b,
                (&raw const zero).cast(),
                result,
                result_layout,
                result,
                result_layout,
                &self.chosen.algo,
                workspace as *mut c_void,
                self.chosen.workspaceSize,
                stream.cast(),
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::Search;

    #[test]
    #[ignore = "needs cuBLASLt, but no GPU; scripts/check_cuda.sh runs it"]
    fn nvidias_cublas_accepts_every_attribute_with_its_size() {
        Search::new()
            .open(&["libcublasLt.so.13".into(), "libcublasLt.so.12".into()])
            .expect("cuBLASLt is installed");
        let product = Product {
            batch: 3,
            rows: 7,
            depth: 5,
            columns: 2,
            transposed: true,
            leading: 9,
            batch_stride: 40,
        };
        let layout = &Description::new(&product, Storage::Bf16, Storage::F32).unwrap().layouts[0];
        // SAFETY: cuBLASLt refuses a value of the wrong size before it reads it.
        let wrong = unsafe {
            set!(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 3i64))
        };
        assert!(wrong.is_err());
    }
}
