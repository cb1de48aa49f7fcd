// Two GPUs, sm_80 and sm_90. A stream does its work as late as it may, when something waits for it, so a
// missing wait gives a wrong result. New memory is NaN, and freed memory faults.
#include <sys/mman.h>

#include <cstdio>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "simulator.h"

constexpr size_t MEMORY = size_t(80) << 30, PAGE = 4096, ALIGNMENT = 256;

struct CUgraph_st {
    std::vector<std::function<void()>> work;
};
struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
    std::deque<std::function<void()>> work;
    size_t done = 0;
    CUgraph recording = nullptr;
    size_t end() const { return done + work.size(); }
};

struct CUevent_st {
    CUstream stream = nullptr;
    size_t position = 0;
};

static std::recursive_mutex mutex;
static std::map<CUdeviceptr, std::pair<void*, size_t>> allocations;
static thread_local CUcontext current;

#define ENTER                                          \
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;   \
    std::lock_guard guard(mutex)

static CUresult drain(CUstream stream, size_t position) {
    for (; stream->done < position; stream->done++, stream->work.pop_front()) stream->work.front()();
    return CUDA_SUCCESS;
}

CUresult enqueue(CUstream stream, std::function<void()> work) {
    ENTER;
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    stream->recording ? stream->recording->work.push_back(work) : stream->work.push_back(work);
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return *version = 13000, CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char** text) { return *text = "refused by the simulator", CUDA_SUCCESS; }
// The real NVRTC asks for the driver's cache, and does without.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuDeviceGetCount(int* count) { return *count = 2, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int index) { return *device = index, CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return *bytes = MEMORY, CUDA_SUCCESS; }
CUresult cuMemGetInfo(size_t* free, size_t* total) { ENTER; return *free = MEMORY / 2, *total = MEMORY, CUDA_SUCCESS; }

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
    return std::snprintf(name, length, "Simulated sm_%d0", 8 + device), CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = 8 + device, CUDA_SUCCESS;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = 0, CUDA_SUCCESS;
        case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return *value = 1, CUDA_SUCCESS;
        default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return *context = CUcontext(&mutex), CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { return current = context, CUDA_SUCCESS; }

CUresult cuStreamCreate(CUstream* stream, unsigned) { ENTER; return *stream = new CUstream_st, CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream stream) { ENTER; return drain(stream, stream->end()); }
// Events may still refer to it.
CUresult cuStreamDestroy(CUstream stream) { return cuStreamSynchronize(stream); }

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    return enqueue(stream, [awaited = *event] { drain(awaited.stream, awaited.position); });
}

CUresult cuEventCreate(CUevent* event, unsigned) { ENTER; return *event = new CUevent_st, CUDA_SUCCESS; }
CUresult cuEventDestroy(CUevent event) { ENTER; return delete event, CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent event, CUstream stream) { ENTER; return *event = {stream, stream->end()}, CUDA_SUCCESS; }
CUresult cuEventSynchronize(CUevent event) { ENTER; return drain(event->stream, event->position); }

CUresult cuEventQuery(CUevent event) {
    ENTER;
    return event->stream->done >= event->position ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice) { return *pool = nullptr, CUDA_SUCCESS; }
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void*) { return CUDA_SUCCESS; }
CUresult cuMemPoolTrimTo(CUmemoryPool, size_t) { return CUDA_SUCCESS; }

// The memory ends at a page that faults. It is filled in the stream's order, so an early write is lost.
CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
    ENTER;
    // Another program has taken half.
    if (bytes > MEMORY / 2) return CUDA_ERROR_OUT_OF_MEMORY;
    const size_t pages = (bytes + PAGE - 1) / PAGE * PAGE;
    void* start = mmap(nullptr, pages + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    mprotect(static_cast<char*>(start) + pages, PAGE, PROT_NONE);
    *address = (CUdeviceptr(start) + pages - bytes) / ALIGNMENT * ALIGNMENT;
    allocations[*address] = {start, pages + PAGE};
    return enqueue(stream, [=] { is_idle() || std::memset(start, 0xff, pages); });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    ENTER;
    if (stream->recording) return CUDA_ERROR_INVALID_VALUE;
    const auto mapping = allocations.at(address);
    allocations.erase(address);
    return enqueue(stream, [=] { munmap(mapping.first, mapping.second); });
}

CUresult cuMemHostAlloc(void** start, size_t bytes, unsigned) { ENTER; return *start = new char[bytes], CUDA_SUCCESS; }
CUresult cuMemFreeHost(void* start) { ENTER; return delete[] static_cast<char*>(start), CUDA_SUCCESS; }

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void* source, size_t bytes, CUstream stream) {
    return enqueue(stream, [=] { std::memcpy(reinterpret_cast<void*>(target), source, bytes); });
}

CUresult cuMemcpyDtoHAsync(void* target, CUdeviceptr source, size_t bytes, CUstream stream) {
    return enqueue(stream, [=] { std::memcpy(target, reinterpret_cast<void*>(source), bytes); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    ENTER;
    if (stream->recording) return CUDA_ERROR_ILLEGAL_STATE;
    return stream->recording = new CUgraph_st, CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
    ENTER;
    return *graph = stream->recording, stream->recording = nullptr, CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* replay, CUgraph graph, unsigned long long) {
    return *replay = new CUgraphExec_st{*graph}, CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec replay, CUstream stream) {
    return enqueue(stream, [all = replay->work] { for (auto& work : all) work(); });
}

CUresult cuGraphDestroy(CUgraph graph) { return delete graph, CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec replay) { return delete replay, CUDA_SUCCESS; }
