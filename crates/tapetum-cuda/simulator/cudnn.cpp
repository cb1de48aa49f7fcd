// Convolutions through the graph API. The heuristics rank kernels first that must not be chosen, and those
// give wrong results. With three groups there is no kernel at all.
#include <cudnn_graph.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <vector>

#include "simulator.h"

constexpr int64_t WORKSPACE_BYTES = 5000;
enum Engine : int64_t { NONDETERMINISTIC, TENSOR_CORES, PLAIN, ENGINES };

struct cudnnContext {
    cudaStream_t stream = nullptr;
};

struct Descriptor {
    cudnnBackendDescriptorType_t kind;
    std::map<cudnnBackendAttributeName_t, std::vector<int64_t>> attributes;
    bool finalised = false;

    const std::vector<int64_t>& list(cudnnBackendAttributeName_t name) const { return attributes.at(name); }
    int64_t number(cudnnBackendAttributeName_t name) const { return list(name).at(0); }
    float real(cudnnBackendAttributeName_t name) const { return __builtin_bit_cast(float, int32_t(number(name))); }
    const Descriptor& part(cudnnBackendAttributeName_t name) const { return *reinterpret_cast<Descriptor*>(number(name)); }
};

// A tensor's elements as floats, channels last.
struct Tensor {
    Descriptor descriptor;
    std::vector<float> values;

    int64_t size(int axis) const { return descriptor.list(CUDNN_ATTR_TENSOR_DIMENSIONS).at(axis); }
    bool is_narrow() const { return descriptor.number(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_BFLOAT16; }
    float* pixel(int64_t item, int64_t y, int64_t x) { return &values[((item * size(2) + y) * size(3) + x) * size(1)]; }

    template <class Visit> void each(Visit visit) {
        const auto& strides = descriptor.list(CUDNN_ATTR_TENSOR_STRIDES);
        const int64_t channels = size(1), height = size(2), width = size(3);
        values.resize(size(0) * channels * height * width);
        for (int64_t index = 0; index < int64_t(values.size()); index++) {
            const int64_t pixel = index / channels, line = pixel / width;
            visit(values[index], line / height * strides[0] + index % channels * strides[1] +
                                     line % height * strides[2] + pixel % width * strides[3]);
        }
    }
};

struct Convolution {
    // The image, the weights and the output.
    std::array<Tensor, 3> tensors;
    Descriptor window;
    int unknown;
    float alpha, beta;

    explicit Convolution(const Descriptor& graph) {
        const Descriptor& operation = graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS);
#define READ(UNKNOWN, PASS, X, W, Y)                                                  \
    unknown = UNKNOWN;                                                                \
    tensors = {{{operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_##X)},      \
                {operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_##W)},      \
                {operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_##Y)}}};    \
    window = operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_CONV_DESC);     \
    alpha = operation.real(CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_ALPHA);          \
    beta = operation.real(CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_BETA)
        if (operation.kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
            READ(2, FORWARD, X, W, Y);
        } else if (operation.kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
            READ(0, BWD_DATA, DX, W, DY);
        } else {
            READ(1, BWD_FILTER, X, DW, DY);
        }
    }

    int64_t groups() const { return tensors[0].size(1) / tensors[1].size(1); }

    int64_t source(int axis, int64_t output, int64_t tap) const {
        return output * window.list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES)[axis] +
               tap * window.list(CUDNN_ATTR_CONVOLUTION_DILATIONS)[axis] -
               window.list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS)[axis];
    }

    void compute() {
        auto& [images, weights, outputs] = tensors;
        const int64_t depth = weights.size(1), filters = weights.size(0), group_filters = filters / groups();
        const int64_t filter_size = weights.values.size() / filters;
        for (int64_t item = 0; item < outputs.size(0); item++)
        for (int64_t row = 0; row < outputs.size(2); row++)
        for (int64_t column = 0; column < outputs.size(3); column++)
        for (int64_t tap_row = 0; tap_row < weights.size(2); tap_row++)
        for (int64_t tap_column = 0; tap_column < weights.size(3); tap_column++) {
            const int64_t y = source(0, row, tap_row), x = source(1, column, tap_column);
            if (y < 0 || y >= images.size(2) || x < 0 || x >= images.size(3)) continue;
            float *pixel = images.pixel(item, y, x), *taps = weights.pixel(0, tap_row, tap_column);
            float* output = outputs.pixel(item, row, column);
            for (int64_t filter = 0; filter < filters; filter++) {
                float *image = pixel + filter / group_filters * depth, *tap = taps + filter * filter_size;
                for (int64_t term = 0; term < depth; term++) {
                    if (unknown == 0) image[term] += output[filter] * tap[term];
                    if (unknown == 1) tap[term] += output[filter] * image[term];
                    if (unknown == 2) output[filter] += image[term] * tap[term];
                }
            }
        }
    }
};

static size_t element_bytes(cudnnBackendAttributeType_t type) {
    const bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_VOID_PTR ||
                      type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    return wide ? 8 : 4;
}

size_t cudnnGetVersion() { return 90000; }
size_t cudnnGetCudartVersion() { return 12000; }
void cudnnGetLastErrorString(char* text, size_t size) { std::strncpy(text, "refused by the simulator", size); }
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) { return *handle = new cudnnContext, CUDNN_STATUS_SUCCESS; }
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return delete handle, CUDNN_STATUS_SUCCESS; }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) { return handle->stream = stream, CUDNN_STATUS_SUCCESS; }

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind, cudnnBackendDescriptor_t* descriptor) {
    return *descriptor = new Descriptor{kind}, CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
    return delete static_cast<Descriptor*>(descriptor), CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
    return static_cast<Descriptor*>(descriptor)->finalised = true, CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* elements) {
    std::vector<int64_t> values(count);
    for (int64_t index = 0; index < count; index++) {
        std::memcpy(&values[index], static_cast<const char*>(elements) + index * element_bytes(type), element_bytes(type));
        const bool is_part = type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
        if (is_part && !reinterpret_cast<Descriptor*>(values[index])->finalised) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
    }
    return static_cast<Descriptor*>(descriptor)->attributes[name] = values, CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t, int64_t room, int64_t* count, void* elements) {
    const auto& self = *static_cast<Descriptor*>(descriptor);
    const auto parts = static_cast<Descriptor**>(elements);
    if (!self.finalised) return CUDNN_STATUS_NOT_INITIALIZED;
    *count = 1;
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
        *count = Convolution(self.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)).groups() == 3 ? 0 : ENGINES;
        for (int64_t engine = 0; engine < std::min(room, *count); engine++) {
            parts[engine]->attributes = {{CUDNN_ATTR_ENGINE_OPERATION_GRAPH, self.list(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)},
                                         {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {engine}}};
            parts[engine]->finalised = true;
        }
    } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
        *parts[0] = {CUDNN_BACKEND_ENGINE_DESCRIPTOR, self.attributes, true};
    } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
        const int64_t engine = self.number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
        *count = engine != PLAIN;
        *static_cast<cudnnBackendNumericalNote_t*>(elements) =
            engine == TENSOR_CORES ? CUDNN_NUMERICAL_NOTE_TENSOR_CORE : CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
    } else if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE) {
        *count = 0;
    } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
        *static_cast<int64_t*>(elements) = WORKSPACE_BYTES;
    } else {
        return CUDNN_STATUS_BAD_PARAM;
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t variant) {
    const auto& engine = static_cast<Descriptor*>(plan)->part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
    const auto& pack = *static_cast<Descriptor*>(variant);
    const Convolution described(engine.part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH));
    if (described.window.number(CUDNN_ATTR_CONVOLUTION_CONV_MODE) != CUDNN_CROSS_CORRELATION) return CUDNN_STATUS_NOT_SUPPORTED;
    std::array<void*, 3> starts;
    for (int number = 0; number < 3; number++) {
        const Descriptor& tensor = described.tensors[number].descriptor;
        const auto& ids = pack.list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
        const auto found = std::find(ids.begin(), ids.end(), tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID)) - ids.begin();
        starts[number] = reinterpret_cast<void*>(pack.list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(found));
        if (!is_aligned(starts[number], tensor.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT))) {
            return CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER;
        }
    }
    const auto workspace = reinterpret_cast<void*>(pack.number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
    const int64_t index = engine.number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    const bool is_fit = index == PLAIN || (index == TENSOR_CORES && described.tensors[0].is_narrow());
    const CUresult status = enqueue(handle->stream, [=] {
        if (is_idle()) return;
        std::memset(workspace, 0xff, WORKSPACE_BYTES);
        Convolution convolution = described;
        for (int number = 0; number < 3; number++) {
            const bool narrow = convolution.tensors[number].is_narrow();
            convolution.tensors[number].each([&](float& value, int64_t position) {
                value = number == convolution.unknown ? 0.0f : read_element(starts[number], position, narrow);
            });
        }
        convolution.compute();
        Tensor& result = convolution.tensors[convolution.unknown];
        const float scale = is_fit && convolution.beta == 0.0f ? convolution.alpha : NAN;
        const bool narrow = result.is_narrow();
        result.each([&](float value, int64_t position) { write_element(starts[convolution.unknown], position, narrow, scale * value); });
    });
    return status == CUDA_SUCCESS ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}
