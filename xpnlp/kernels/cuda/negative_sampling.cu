// The training step of the word2vec family. ops/negative_sampling.py defines it.
//
// A block is one lane of ops/lanes.py: it trains its own run of windows, one after another. A thread
// owns four columns of every row. The inputs wait in shared memory, and the targets pass through
// registers a tile at a time. So a window reads each row once, and all its writes are atomic adds.
// Its changes to the few busiest rows are first summed in shared memory, over SUMMED_STEPS windows.
//
// Constants: SKIP_GRAM, CBOW_MEAN, HAS_NGRAMS, HAS_TAGS, HAS_PATHS, COLUMNS (float4s in a row),
// NEGATIVE, PART, SUMMED_STEPS, THREADS, and TILE (the targets in registers at once, at most 8).
#include "common.cuh"

constexpr int INPUTS = SKIP_GRAM ? PART : 1;
constexpr int NOISE_TARGETS = NEGATIVE ? 1 + NEGATIVE : 0;
constexpr int SUMS = TILE > 4 ? 8 : TILE > 2 ? 4 : 2;
constexpr int SKIPPED = -1;

// A bag of many rows sums the gradients of its tiles and moves once, if shared memory has the room.
constexpr bool MOVES_LAST = (HAS_PATHS || NOISE_TARGETS > TILE) && (HAS_NGRAMS || !SKIP_GRAM) &&
                            2 * INPUTS * COLUMNS * sizeof(float4) <= 40 * 1024;

// Asking for 1,024 threads on a multiprocessor holds each to 64 registers, and 896 to 72, which
// skip-gram needs for a full tile. Not all run 32 blocks.
constexpr int RESIDENT = SKIP_GRAM && TILE > 6 ? 896 : 1024;
constexpr int MOST_BLOCKS =
    __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000 ? 32 : 16;
constexpr int BLOCKS = RESIDENT / THREADS < MOST_BLOCKS ? RESIDENT / THREADS : MOST_BLOCKS;

struct Target {
    int row;
    bool label;
};

// The targets of a window: the centre word, the negatives that differ from it, and its Huffman path.
struct Targets {
    int centre, count;
    const int* noise;
    const int* path;

    __device__ Target operator[](int t) const {
        if (t >= count) return {SKIPPED, false};
        if (HAS_PATHS && t >= NOISE_TARGETS) {
            const int turn = __ldg(path + t - NOISE_TARGETS);
            return {turn / 2, turn % 2 == 1};
        }
        if (t == 0) return {centre, true};
        const int row = __ldg(noise + t - 1);
        return {row == centre ? SKIPPED : row, false};
    }
};

// This thread's columns of a row. They come from L2, since L1 does not see other blocks' updates.
__device__ inline float4 load_row(const float4* table, int row) {
    if (row == SKIPPED || threadIdx.x >= COLUMNS) return zero4();
    return __ldcg(table + (long long)row * COLUMNS + threadIdx.x);
}

// Adds to this thread's columns of a table. No other thread touches its sums, so they need no
// barrier and no atomics.
struct Writer {
    float4* table;
    int first_summed, summed_count;
    float4* sums;

    __device__ float4& sum(int k) const { return sums[k * COLUMNS + threadIdx.x]; }

    __device__ void write(int row, float4 change) const {
        add_atomically(table + (long long)row * COLUMNS + threadIdx.x, change);
    }

    __device__ void add(int row, float4 change) const {
        if (row == SKIPPED || threadIdx.x >= COLUMNS) return;
        const unsigned k = row - first_summed;
        if (k < summed_count) sum(k) = sum(k) + change;
        else write(row, change);
    }

    __device__ void clear_sums() const {
#pragma unroll 1
        for (int k = 0; k < summed_count; ++k) sum(k) = zero4();
    }

    __device__ void write_sums() const {
#pragma unroll 1
        for (int k = 0; k < summed_count; ++k) {
            // Tested outside the loop, this would make the kernel spill registers before Hopper.
            if (threadIdx.x >= COLUMNS) continue;
            write(first_summed + k, sum(k));
            sum(k) = zero4();
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) train_windows(
    float4* w_in, float4* w_out, const int* __restrict__ words, const int* __restrict__ first,
    const int* __restrict__ stop, const int* __restrict__ noise_set,
    const int* __restrict__ negatives, const int* __restrict__ sentence,
    const long long* __restrict__ ngram_starts, const int* __restrict__ ngrams,
    const long long* __restrict__ tag_starts, const int* __restrict__ tags,
    const long long* __restrict__ path_starts, const int* __restrict__ paths,
    const float* __restrict__ input_limit, const float* __restrict__ output_limit,
    float* lane_losses, int window_count, int set_count, int lane_length, int step_begin,
    int step_end, float rate_start, float rate_slope, int first_summed_input, int summed_inputs,
    int first_summed_output, int summed_outputs) {
    extern __shared__ float4 sums[];  // A row for each summed input, and then for each output.
    __shared__ float4 inputs[INPUTS][COLUMNS];
    __shared__ float4 gradients[MOVES_LAST ? INPUTS : 1][COLUMNS];
    __shared__ float scores[INPUTS][TILE];
    __shared__ float errors[INPUTS][TILE];
    __shared__ float pulls[INPUTS][TILE];  // Each error times its target's learning rate.
    __shared__ int tile_rows[TILE];

    const int column = threadIdx.x;
    const bool in_row = column < COLUMNS;
    auto input = [&](int c) { return in_row ? inputs[c][column] : zero4(); };
    const Writer to_inputs = {w_in, first_summed_input, summed_inputs, sums};
    const Writer to_outputs = {
        w_out, first_summed_output, summed_outputs, sums + summed_inputs * COLUMNS};
    if (in_row) {
        to_inputs.clear_sums();
        to_outputs.clear_sums();
    }
    for (int pair = threadIdx.x; pair < INPUTS * TILE; pair += THREADS) {
        scores[pair / TILE][pair % TILE] = 0.0f;
    }
    __syncthreads();

    float loss = 0.0f;
    const int lane_start = blockIdx.x * lane_length;
    const int lane_end = min(lane_start + step_end, window_count);
    for (int i = lane_start + step_begin; i < lane_end; ++i) {
        const float alpha = rate_start + (i - lane_start) * rate_slope;
        const int centre = words[i];
        const int depth = HAS_PATHS ? path_starts[centre + 1] - path_starts[centre] : 0;
        const int* path = HAS_PATHS ? paths + path_starts[centre] : nullptr;
        int set = noise_set[i];

        // The members of the window are numbered from first[i]: its contexts, and then its tags.
        const int first_tag = stop[i] - 1;
        const long long* own_tags = HAS_TAGS ? tag_starts + sentence[i] : nullptr;
        const int end = first_tag + (HAS_TAGS ? own_tags[1] - own_tags[0] : 0);
        auto visit_member = [&](int member, auto visit) {
            const int tag = member - first_tag;
            if (HAS_TAGS && tag >= 0) return visit(tags[own_tags[0] + tag]);
            const int word = words[member + (member >= i)];
            visit(word);
            if (HAS_NGRAMS) {
                const long long* own = ngram_starts + word;
                for (long long k = own[0]; k < own[1]; ++k) visit(ngrams[k]);
            }
        };

        for (int begin = first[i]; begin < end;) {
            const int size = SKIP_GRAM ? min(PART, end - begin) : end - begin;
            const int input_count = SKIP_GRAM ? size : 1;
            const int* noise = negatives + (long long)set * NEGATIVE;
            const Targets targets = {centre, NOISE_TARGETS + depth, noise, path};
            auto visit_bag = [&](int c, auto visit) {
                if (SKIP_GRAM) visit_member(begin + c, visit);
                else for (int member = begin; member < end; ++member) visit_member(member, visit);
            };

            float4 tile[TILE];
            auto load_tile = [&](int base) {
#pragma unroll
                for (int t = 0; t < TILE; ++t) tile[t] = load_row(w_out, targets[base + t].row);
            };
            load_tile(0);

            int bag_size = 0;
            for (int c = 0; c < input_count; ++c) {
                float4 sum = zero4();
                bag_size = 0;
                visit_bag(c, [&](int row) {
                    sum = sum + load_row(w_in, row);
                    ++bag_size;
                });
                if (in_row) inputs[c][column] = (CBOW_MEAN ? 1.0f / bag_size : 1.0f) * sum;
                if (in_row && MOVES_LAST) gradients[c][column] = zero4();
            }
            auto move_bag = [&](int c, float4 gradient) {
                if (!CBOW_MEAN) gradient = (1.0f / bag_size) * gradient;  // The only bag's size.
                visit_bag(c, [&](int row) {
                    to_inputs.add(row, fminf(alpha, input_limit[row]) * gradient);
                });
            };

#pragma unroll 1
            for (int base = 0; base < targets.count; base += TILE) {
                if (base > 0) load_tile(base);

                // scores = inputs . targets
#pragma unroll 1
                for (int c = 0; c < input_count; ++c) {
                    const float4 row = input(c);
                    float products[SUMS] = {};
#pragma unroll
                    for (int t = 0; t < TILE; ++t) products[t] = dot(row, tile[t]);
                    const float score = warp_sums(products);
                    const int t = threadIdx.x % WARP / (WARP / SUMS);
                    if (threadIdx.x % (WARP / SUMS) != 0 || t >= TILE) continue;
                    if (THREADS == WARP) scores[c][t] = score;
                    else atomicAdd(&scores[c][t], score);
                }
                __syncthreads();  // Every score is complete.

                // errors = label - sigmoid(score)
                for (int pair = threadIdx.x; pair < input_count * TILE; pair += THREADS) {
                    const int c = pair / TILE, t = pair % TILE;
                    const Target target = targets[base + t];
                    const float sign = target.label ? 1.0f : -1.0f;
                    const float margin = sign * scores[c][t];
                    scores[c][t] = errors[c][t] = pulls[c][t] = 0.0f;
                    if (c == 0) tile_rows[t] = target.row;
                    if (target.row == SKIPPED) continue;
                    const float tail = __expf(-fabsf(margin));
                    const float error = sign * __fdividef(margin < 0.0f ? 1.0f : tail, 1.0f + tail);
                    errors[c][t] = error;
                    pulls[c][t] = error * fminf(alpha, output_limit[target.row]);
                    loss += 0.5f * (fabsf(margin) - margin) + __logf(1.0f + tail);
                }
                __syncthreads();  // Every error is complete.

                // Each input meets the targets as those before it have left them.
                auto pull_tile = [&](int c) {
                    const float4 row = input(c);
#pragma unroll
                    for (int t = 0; t < TILE; ++t) tile[t] = tile[t] + pulls[c][t] * row;
                };
#pragma unroll 1
                for (int c = 0; c < input_count; ++c) {
                    float4 gradient = zero4();
#pragma unroll
                    for (int t = 0; t < TILE; ++t) gradient = gradient + errors[c][t] * tile[t];
                    if (!MOVES_LAST) move_bag(c, gradient);
                    else if (in_row) gradients[c][column] = gradients[c][column] + gradient;
                    if (SKIP_GRAM) pull_tile(c);
                }

                // The pulls are summed anew, since there are no registers for a second tile.
#pragma unroll
                for (int t = 0; t < TILE; ++t) tile[t] = zero4();
#pragma unroll 1
                for (int c = 0; c < input_count; ++c) pull_tile(c);
#pragma unroll
                for (int t = 0; t < TILE; ++t) to_outputs.add(tile_rows[t], tile[t]);
            }
            if (MOVES_LAST && in_row) {
                for (int c = 0; c < input_count; ++c) move_bag(c, gradients[c][column]);
            }
            begin += size;
            set = set + 1 < set_count ? set + 1 : 0;
        }

        if ((i + 1 - lane_start) % SUMMED_STEPS == 0 || i + 1 == lane_end) {
            to_inputs.write_sums();
            to_outputs.write_sums();
        }
    }

    float losses[1] = {loss};
    const float warp_loss = warp_sums(losses);
    if (threadIdx.x % WARP == 0) atomicAdd(lane_losses + blockIdx.x, warp_loss);
}
