// What NVRTC defines by itself, for a kernel that g++ compiles.
#pragma once

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
// One block runs at a time.
#define __shared__ static

struct Position {
    unsigned x, y;
};

// A misaligned vector traps, as it does on a GPU.
struct alignas(8) uint2 {
    unsigned x, y;
};
struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

extern "C" {
extern Position threadIdx, blockIdx, gridDim;
void __syncthreads();
float fabsf(float), floorf(float), truncf(float), sqrtf(float), expf(float), logf(float), cosf(float), sinf(float),
    tanhf(float), erff(float), erfcf(float), powf(float, float);
}

template <class T> inline T __ldg(const T* address) { return *address; }
inline float normcdff(float value) { return 0.5f * erfcf(value * -0.70710678f); }
inline float __fdividef(float left, float right) { return left / right; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }

inline void atomicMax(unsigned long long* address, unsigned long long value) {
    if (value > *address) *address = value;
}
