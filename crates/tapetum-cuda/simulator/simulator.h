// Stand-ins for NVIDIA's libraries, which run the back end on the processor for its tests. They are
// compiled against NVIDIA's headers, so every signature and constant is the real one.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <cstring>
#include <functional>

// Adds work to a stream, or to the graph that it is recording.
CUresult enqueue(CUstream stream, std::function<void()> work);

// Whether real machine code has been loaded. Nothing can run it, so no work is done from then on.
bool is_idle();

inline float read_element(const void* start, int64_t position, bool narrow) {
    if (!narrow) return static_cast<const float*>(start)[position];
    const uint32_t bits = uint32_t(static_cast<const uint16_t*>(start)[position]) << 16;
    return __builtin_bit_cast(float, bits);
}

inline void write_element(void* start, int64_t position, bool narrow, float value) {
    const auto bits = __builtin_bit_cast(uint32_t, value);
    if (narrow) {
        static_cast<uint16_t*>(start)[position] = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    } else {
        static_cast<float*>(start)[position] = value;
    }
}

inline bool is_aligned(const void* address, int64_t bytes) { return reinterpret_cast<uintptr_t>(address) % bytes == 0; }
