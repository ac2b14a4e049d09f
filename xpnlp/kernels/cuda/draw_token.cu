// Draws a token from each row of scores, in a block each. `ops.draws` defines it.
// Nothing is sorted: top-k and top-p each come down to a lowest score, which bisection finds.
#include "common.cuh"
#include "blocks.cuh"

// The float at some rank among all of them, from minus infinity upwards.
__device__ inline float float_of_rank(unsigned rank) {
    return __uint_as_float(rank >> 31 ? rank ^ 0x80000000u : ~rank);
}

// The highest bound such that the scores from it upwards weigh `needed` or more, and not nothing.
template <typename Weigh>
__device__ inline float find_bound(
    const float* scores, int classes, float needed, Weigh weigh, float* shared) {
    unsigned rank = 0;
    for (unsigned bit = 1u << 31; bit; bit >>= 1) {
        const float bound = float_of_rank(rank | bit);
        float sum = 0.0f;
        for (int id = threadIdx.x; id < classes; id += THREADS)
            if (scores[id] >= bound) sum += weigh(scores[id]);
        sum = block_sum(sum, shared);
        if (sum >= needed && sum > 0.0f) rank |= bit;
    }
    return fmaxf(float_of_rank(rank), LOWEST);
}

// A row of `draws` is a uniform draw, `repeats` ids to penalize and `bans` ids to ban, with -1 for
// none. `allowed` is scratch. Ids and counts pass through floats, which hold them up to 2^24.
extern "C" __global__ void __launch_bounds__(THREADS) draw_token(
    const float* __restrict__ scores, int classes, const float* __restrict__ draws, int repeats,
    int bans, float penalty, float temperature, int top_k, float top_p, float* allowed,
    int* tokens) {
    __shared__ float shared[THREADS / WARP], masses[THREADS];
    scores += (long long)blockIdx.x * classes;
    allowed += (long long)blockIdx.x * classes;
    const float* draw = draws + (long long)blockIdx.x * (1 + repeats + bans);
    float uniform = draw[0];

    for (int id = threadIdx.x; id < classes; id += THREADS) allowed[id] = scores[id];
    __syncthreads();
    for (int place = threadIdx.x; place < repeats; place += THREADS) {
        const int id = (int)draw[1 + place];
        if (id >= 0) allowed[id] = scores[id] < 0.0f ? scores[id] * penalty : scores[id] / penalty;
    }
    __syncthreads();
    for (int place = threadIdx.x; place < bans; place += THREADS) {
        const int id = (int)draw[1 + repeats + place];
        if (id >= 0) allowed[id] = minus_infinity();
    }
    __syncthreads();
    float highest = minus_infinity();
    for (int id = threadIdx.x; id < classes; id += THREADS) highest = fmaxf(highest, allowed[id]);
    highest = block_max(highest, shared);

    float lowest = LOWEST;
    const auto count = [](float) { return 1.0f; };
    const auto weigh = [&](float score) {
        if (!(score >= lowest)) return 0.0f;
        return score == highest ? 1.0f : expf((score - highest) / temperature);
    };
    if (temperature == 0.0f) {  // The first of the best.
        lowest = fmaxf(highest, LOWEST);
        uniform = 0.0f;
    } else {
        if (top_k < classes) lowest = find_bound(allowed, classes, top_k, count, shared);
        if (top_p < 1.0f) {
            float mass = 0.0f;
            for (int id = threadIdx.x; id < classes; id += THREADS) mass += weigh(allowed[id]);
            const float needed = top_p * block_sum(mass, shared);
            lowest = fmaxf(lowest, find_bound(allowed, classes, needed, weigh, shared));
        }
    }

    // Each thread weighs a stretch of ids. The first thread then finds the stretch, and the id.
    const int stretch = (classes + THREADS - 1) / THREADS;
    float mass = 0.0f;
    for (int id = threadIdx.x * stretch; id < min((int)(threadIdx.x + 1) * stretch, classes); ++id)
        mass += weigh(allowed[id]);
    masses[threadIdx.x] = mass;
    float left = uniform * block_sum(mass, shared);
    if (threadIdx.x > 0) return;
    int first = classes, chosen = -1;  // If rounding leaves some over, the last one takes it.
    for (int thread = 0; thread < THREADS && left >= 0.0f; ++thread) {
        if (masses[thread] > 0.0f) first = thread * stretch;
        left -= masses[thread];
    }
    if (first < classes) left += masses[first / stretch];
    for (int id = first; id < min(first + stretch, classes) && (chosen < 0 || left >= 0.0f); ++id) {
        const float weight = weigh(allowed[id]);
        if (weight > 0.0f) chosen = id;
        left -= weight;
    }
    tokens[blockIdx.x] = chosen;
}
