// Column-major matrix products. With a depth of 7 there is no kernel.
#include <cublasLt.h>

#include <algorithm>
#include <map>

#include "simulator.h"

constexpr size_t WORKSPACE_BYTES = 3000;

struct Descriptor {
    std::map<int, int64_t> attributes;
    cudaDataType type;
    int64_t rows, columns, leading;

    int64_t get(int attribute, int64_t otherwise) const { return attributes.count(attribute) ? attributes.at(attribute) : otherwise; }
    bool is_narrow() const { return type == CUDA_R_16BF; }

    int64_t position(int64_t item, int64_t row, int64_t column) const {
        return item * get(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 0) + column * leading + row;
    }
};

static Descriptor& unwrap(void* handle) { return *static_cast<Descriptor*>(handle); }
static cublasStatus_t destroy(void* handle) { return delete &unwrap(handle), CUBLAS_STATUS_SUCCESS; }

template <class Handle> static cublasStatus_t create(Handle* handle, Descriptor descriptor = {}) {
    return *handle = reinterpret_cast<Handle>(new Descriptor(descriptor)), CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t set(void* handle, int attribute, const void* value, size_t bytes) {
    return std::memcpy(&(unwrap(handle).attributes[attribute] = 0), value, bytes), CUBLAS_STATUS_SUCCESS;
}

size_t cublasLtGetVersion() { return 120000; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* handle) { return create(handle); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) { return destroy(handle); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t compute, cudaDataType_t scale) {
    return compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F ? create(handle) : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
    if (leading < int64_t(rows)) return CUBLAS_STATUS_INVALID_VALUE;
    return create(handle, {{}, type, int64_t(rows), int64_t(columns), leading});
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
    return set(handle, attribute, value, bytes);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle, cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t bytes) {
    return set(handle, attribute, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    size_t bytes) {
    return set(handle, attribute, value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t a,
                                              cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
    const bool typed = unwrap(a).type == unwrap(b).type && (unwrap(a).is_narrow() || !unwrap(d).is_narrow());
    if (!typed) return CUBLAS_STATUS_INVALID_VALUE;
    if (unwrap(b).rows == 7) return CUBLAS_STATUS_NOT_SUPPORTED;
    results[0] = {{}, WORKSPACE_BYTES, CUBLAS_STATUS_SUCCESS};
    // The choice holds the alignment that it may assume.
    results[0].algo.data[0] = unwrap(preference).get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 256);
    return *count = 1, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void* alpha, const void* a_start,
                              cublasLtMatrixLayout_t a_layout, const void* b_start, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void*, cublasLtMatrixLayout_t, void* d_start,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* choice, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
    const Descriptor a = unwrap(a_layout), b = unwrap(b_layout), d = unwrap(d_layout);
    const bool turned = unwrap(operation).get(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_N) == CUBLAS_OP_T;
    const auto batch = [](const Descriptor& matrix) { return matrix.get(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1); };
    const auto aligned = [&](const void* start) { return is_aligned(start, choice->data[0]); };
    const bool fits = (turned ? a.columns : a.rows) == d.rows && (turned ? a.rows : a.columns) == b.rows &&
                      b.columns == d.columns && batch(a) == batch(d) && batch(b) == batch(d) &&
                      aligned(a_start) && aligned(b_start) && aligned(d_start) && is_aligned(workspace, 256) &&
                      workspace_bytes >= WORKSPACE_BYTES && *static_cast<const float*>(beta) == 0.0f;
    if (!fits) return CUBLAS_STATUS_INVALID_VALUE;
    const CUresult status = enqueue(stream, [=, scale = *static_cast<const float*>(alpha)] {
        if (is_idle()) return;
        std::memset(workspace, 0xff, WORKSPACE_BYTES);
        for (int64_t item = 0; item < batch(d); item++)
        for (int64_t column = 0; column < d.columns; column++)
        for (int64_t row = 0; row < d.rows; row++) {
            const int64_t first = turned ? a.position(item, 0, row) : a.position(item, row, 0);
            const int64_t step = turned ? 1 : a.leading, second = b.position(item, 0, column);
            float sum = 0.0f;
            for (int64_t term = 0; term < b.rows; term++) {
                sum += read_element(a_start, first + term * step, a.is_narrow()) * read_element(b_start, second + term, b.is_narrow());
            }
            write_element(d_start, d.position(item, row, column), d.is_narrow(), scale * sum);
        }
    });
    return status == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
