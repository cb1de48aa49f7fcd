// Reductions. The order of every sum follows from shapes alone: there are no atomics.

struct Sum {
    float total;
    static FUNCTION Sum empty() { return {0.0f}; }
    FUNCTION void add(float value, float) { total += value; }
    FUNCTION void merge(const Sum& other) { total += other.total; }
    FUNCTION float result() const { return total; }
};

struct Max {
    float largest;
    static FUNCTION Max empty() { return {lowest()}; }
    FUNCTION void add(float value, float) { largest = maximum(largest, value); }
    FUNCTION void merge(const Max& other) { largest = maximum(largest, other.largest); }
    FUNCTION float result() const { return largest; }
};

// Welford's update and Chan's merge. The mean is measured from the first value, so that a mean far
// larger than the spread costs no accuracy.
struct alignas(16) Variance {
    float count, first, mean, squares;
    static FUNCTION Variance empty() { return {0.0f, 0.0f, 0.0f, 0.0f}; }

    // The lanes share `seen`, and so share one reciprocal. An exact division would be a call.
    FUNCTION void add(float value, float seen) {
        count = seen;
        first = seen == 1.0f ? value : first;
        const float shifted = value - first, distance = shifted - mean;
        mean += distance * __fdividef(1.0f, seen);
        squares += distance * (shifted - mean);
    }

    FUNCTION void merge(const Variance& other) {
        first = count == 0.0f ? other.first : first;
        const float total = count + other.count, distance = (other.first - first) + (other.mean - mean);
        const float move = other.count == 0.0f ? 0.0f : distance * __fdividef(other.count, total);
        mean += move;
        squares += other.squares + move * distance * count;
        count = total;
    }

    FUNCTION float result() const { return squares / count; }
};

// The threads of a block that reduce into the same place. Neighbouring threads read neighbouring
// memory: they are in one team if the reduction runs ALONG the fastest axis, and else in different ones.
template <bool ALONG> struct Team {
    int size, teams, member, number;
    Index kept;

    FUNCTION Team(int size_bits) : size(1 << size_bits), teams(THREADS >> size_bits) {
        const int thread = threadIdx.x;
        member = ALONG ? thread & (size - 1) : (thread << size_bits) / THREADS;
        number = ALONG ? thread >> size_bits : thread & (teams - 1);
        kept = (Index)blockIdx.x * teams + number;
    }

    // Every thread of the block calls this. Where several blocks share a result, `target` gets a state
    // from each, and a second kernel merges them.
    template <class State> FUNCTION void conclude(State (&states)[LANES], Index kept_count, Byte* target) const {
        constexpr int RESULTS = ALONG ? 1 : LANES;
        __shared__ State passed[RESULTS][THREADS / 2];
        EACH_LANE if (lane >= RESULTS) states[0].merge(states[lane]);
#pragma unroll 1
        for (int half = size / 2; half > 0; half /= 2) {
            const int pair = member & (half - 1), place = ALONG ? number * half + pair : pair * teams + number;
            if (member >= half && member < 2 * half) {
                EACH_LANE if (lane < RESULTS) passed[lane % RESULTS][place] = states[lane];
            }
            __syncthreads();
            if (member < half) {
                EACH_LANE if (lane < RESULTS) states[lane].merge(passed[lane % RESULTS][place]);
            }
            __syncthreads();
        }
        if (member != 0 || kept >= kept_count) return;
        EACH_LANE if (lane < RESULTS) {
            const Index result = kept * RESULTS + lane;
            if (gridDim.y == 1) {
                ((float*)target)[result] = states[lane].result();
            } else {
                ((State*)target)[result * gridDim.y + blockIdx.y] = states[lane];
            }
        }
    }
};
