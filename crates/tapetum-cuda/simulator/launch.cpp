// Loads and runs kernels. The threads of a block take turns from barrier to barrier, each on its own stack.
#include <dlfcn.h>
#include <elf.h>
#include <setjmp.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include "builtins.h"
#include "simulator.h"

constexpr unsigned MOST_THREADS = 1024, MOST_ARGUMENT_BYTES = 4096, STACK_BYTES = 64 << 10;

struct CUfunc_st {
    void (*run_thread)(const void*);
    int argument_bytes, has_barriers;
};

struct CUmod_st {
    void* library;
    CUfunc_st function;
};

Position threadIdx, blockIdx, gridDim;
static std::atomic<bool> idle;
bool is_idle() { return idle; }

static struct Thread {
    jmp_buf resume;
    bool started, at_barrier;
} threads[MOST_THREADS];
static jmp_buf scheduler;
static std::function<void()> kernel;

static void give_way(bool at_barrier) {
    threads[threadIdx.x].at_barrier = at_barrier;
    if (!_setjmp(threads[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

void __syncthreads() { give_way(true); }

static void take_turn(unsigned number) {
    threadIdx = {number, 0};
    if (_setjmp(scheduler)) return;
    if (threads[number].started) _longjmp(threads[number].resume, 1);
    threads[number].started = true;
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {new char[STACK_BYTES], 0, STACK_BYTES};
    makecontext(&start, [] { for (;;) kernel(), give_way(false); }, 0);
    setcontext(&start);
}

static void run_block(unsigned count, bool has_barriers) {
    if (!has_barriers) {
        for (threadIdx = {0, 0}; threadIdx.x < count; threadIdx.x++) kernel();
        return;
    }
    for (unsigned waiting = count; waiting > 0;) {
        waiting = 0;
        // Blocks take their threads in either order, so that a missing barrier shows.
        for (unsigned turn = 0; turn < count; turn++) {
            const unsigned number = blockIdx.x % 2 ? turn : count - 1 - turn;
            take_turn(number);
            waiting += threads[number].at_barrier;
        }
        // A barrier that only some threads reach would hang a GPU.
        if (waiting % count != 0) std::abort();
    }
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    *module = new CUmod_st{};
    if (std::memcmp(image, ELFMAG, SELFMAG) == 0) return idle = true, CUDA_SUCCESS;
    size_t length;
    std::memcpy(&length, image, sizeof length);
    std::string path = FOLDER "/module-XXXXXX";
    close(mkstemp(path.data()));
    std::ofstream(path, std::ios::binary).write(static_cast<const char*>(image) + sizeof length, length);
    void* library = dlopen(path.c_str(), RTLD_NOW);
    unlink(path.c_str());
    if (!library) return CUDA_ERROR_INVALID_IMAGE;
    const auto number = [&](const char* name) { return *static_cast<int*>(dlsym(library, name)); };
    const auto run_thread = reinterpret_cast<void (*)(const void*)>(dlsym(library, "run_thread"));
    **module = {library, {run_thread, number("argument_bytes"), number("has_barriers")}};
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    *function = &module->function;
    return !module->library || dlsym(module->library, name) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule module) {
    if (module->library) dlclose(module->library);
    return delete module, CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned columns, unsigned rows, unsigned layers, unsigned count,
                        unsigned height, unsigned depth, unsigned, CUstream stream, void** parameters, void**) {
    const bool fits = columns > 0 && columns <= INT32_MAX && rows > 0 && rows <= UINT16_MAX && count <= MOST_THREADS &&
                      layers * height * depth == 1 && function->argument_bytes <= MOST_ARGUMENT_BYTES;
    if (!fits) return CUDA_ERROR_INVALID_VALUE;
    const char* start = static_cast<const char*>(parameters[0]);
    return enqueue(stream, [=, code = *function, arguments = std::vector(start, start + function->argument_bytes)] {
        if (idle) return;
        kernel = [&] { code.run_thread(arguments.data()); };
        gridDim = {columns, rows};
        for (blockIdx.y = 0; blockIdx.y < rows; blockIdx.y++) {
            for (blockIdx.x = 0; blockIdx.x < columns; blockIdx.x++) run_block(count, code.has_barriers);
        }
    });
}
