// Loads, stores and functions of single numbers. The generator defines THREADS, LANES and Index first.
// No header is included, so NVRTC needs no toolkit.

#define FUNCTION __device__ __forceinline__
#define EACH_LANE _Pragma("unroll") for (int lane = 0; lane < LANES; lane++)

typedef unsigned long long Word;
typedef unsigned char Byte;

struct Bf16 {
    unsigned short bits;
};

// The neighbouring elements that one thread works on.
struct Values {
    float lanes[LANES];
    FUNCTION float& operator[](int lane) { return lanes[lane]; }
};

// The table lies at the start of the arena, which entry 0 stands for.
template <class T> FUNCTION T* locate(Word* table, Word entry, Word offset) {
    return (T*)((entry ? __ldg(table + entry) : (Word)table) + offset);
}

FUNCTION float widen(float element) { return element; }
FUNCTION float widen(Byte element) { return element; }
FUNCTION float widen(Bf16 element) { return __uint_as_float((unsigned)element.bits << 16); }

FUNCTION void narrow(float value, float& element) { element = value; }
FUNCTION void narrow(float value, Byte& element) { element = (Byte)value; }
FUNCTION void narrow(float value, Bf16& element) {
    // To nearest even. Rounding could carry a NaN's payload into a number.
    const unsigned bits = __float_as_uint(value);
    element.bits = value != value ? 0x7fffu : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
}

template <int BYTES> struct Transfer { typedef uint4 Unit; };
template <> struct Transfer<8> { typedef uint2 Unit; };
template <> struct Transfer<4> { typedef unsigned Unit; };
template <> struct Transfer<2> { typedef unsigned short Unit; };
template <> struct Transfer<1> { typedef Byte Unit; };

// A thread's elements, as the fewest and widest transfers.
template <class T> union Packed {
    typedef typename Transfer<sizeof(T) * LANES>::Unit Unit;
    enum { UNITS = sizeof(T) * LANES / sizeof(Unit) };
    Unit units[UNITS];
    T elements[LANES];
};

FUNCTION Values splat(float value) {
    Values values;
    EACH_LANE values[lane] = value;
    return values;
}

FUNCTION Values scalar(Word* table, Word entry) { return splat(__uint_as_float((unsigned)__ldg(table + entry))); }

// A kernel never reads what it writes, so loads may take the read-only path.
template <class T> FUNCTION Values load(const T* start) {
    Packed<T> packed;
#pragma unroll
    for (int unit = 0; unit < Packed<T>::UNITS; unit++) {
        packed.units[unit] = __ldg((const typename Packed<T>::Unit*)start + unit);
    }
    Values values;
    EACH_LANE values[lane] = widen(packed.elements[lane]);
    return values;
}

template <class T> FUNCTION Values load(const T* start, Index stride) {
    Values values;
    EACH_LANE values[lane] = widen(start[lane * stride]);
    return values;
}

// Both stores leave the values as they were rounded.
template <class T> FUNCTION void store(Values& values, T* start) {
    Packed<T> packed;
    EACH_LANE {
        narrow(values[lane], packed.elements[lane]);
        values[lane] = widen(packed.elements[lane]);
    }
#pragma unroll
    for (int unit = 0; unit < Packed<T>::UNITS; unit++) {
        ((typename Packed<T>::Unit*)start)[unit] = packed.units[unit];
    }
}

template <class T> FUNCTION void store(Values& values, T* start, Index stride) {
    EACH_LANE {
        T element;
        narrow(values[lane], element);
        start[lane * stride] = element;
        values[lane] = widen(element);
    }
}

FUNCTION float lowest() { return __uint_as_float(0xff800000u); }

// Unlike fmaxf and fminf, these let NaN through.
FUNCTION float maximum(float left, float right) { return left > right || left != left ? left : right; }
FUNCTION float minimum(float left, float right) { return left < right || left != left ? left : right; }

FUNCTION float whole(float value, float low, float high) {
    // Adding zero turns -0 into 0, the only zero that integers have.
    return value != value ? 0.0f : truncf(minimum(maximum(value, low), high)) + 0.0f;
}
