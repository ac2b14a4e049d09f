// The counts and the rate limits of a stretch of windows. ops/lanes.py defines them.
// A model passes 0 as the number of the lists that it lacks. Constant: THREADS.
#include "common.cuh"
#include "counting.cuh"

__device__ inline long long thread_number() { return (long long)blockIdx.x * THREADS + threadIdx.x; }

// totals: the context words, those and the tags, and the windows that have any of either.
extern "C" __global__ void count_members(
    const int* first, const int* stop, const int* sentence, int size, const long long* tag_starts,
    long long tag_lists, unsigned long long* totals) {
    unsigned long long sums[3] = {};
    for (long long i = thread_number(); i < size; i += (long long)gridDim.x * THREADS) {
        const int contexts = stop[i] - first[i] - 1;
        const int tags = tag_lists ? tag_starts[sentence[i] + 1] - tag_starts[sentence[i]] : 0;
        sums[0] += contexts;
        sums[1] += contexts + tags;
        sums[2] += contexts + tags > 0;
    }
#pragma unroll
    for (int k = 0; k < 3; ++k) {
        const unsigned long long total = warp_total(sums[k]);
        if (threadIdx.x % WARP == 0) atomicAdd(totals + k, total);
    }
}

extern "C" __global__ void count_each(const int* values, int size, int* counts) {
    if (thread_number() < size) atomicAdd(counts + values[thread_number()], 1);
}

// Thread k passes the counts of word k and of sentence k on to all their rows.
extern "C" __global__ void spread_counts(
    const int* word_counts, const float* noise, int words, const int* sentence_counts,
    const long long* ngram_starts, const int* ngrams, long long ngram_lists,
    const long long* tag_starts, const int* tags, long long tag_lists,
    const long long* path_starts, const int* paths, long long path_lists,
    float contexts, float draws, float* as_input, float* as_target) {
    const long long k = thread_number();
    if (k < tag_lists && sentence_counts[k]) {
        for (long long entry = tag_starts[k]; entry < tag_starts[k + 1]; ++entry) {
            atomicAdd(as_input + tags[entry], (float)sentence_counts[k]);
        }
    }
    if (k >= words) return;
    const float count = word_counts[k];
    atomicAdd(as_input + k, count * contexts);
    if (draws > 0.0f) atomicAdd(as_target + k, count + draws * noise[k]);
    if (k < ngram_lists && count > 0.0f) {
        for (long long entry = ngram_starts[k]; entry < ngram_starts[k + 1]; ++entry) {
            atomicAdd(as_input + ngrams[entry], count * contexts);
        }
    }
    if (k < path_lists && count > 0.0f) {
        for (long long entry = path_starts[k]; entry < path_starts[k + 1]; ++entry) {
            atomicAdd(as_target + paths[entry] / 2, count);
        }
    }
}

// Turns the uses of input row k and of output row k into their limits, in place. The uses of a
// summed row count `delay` times.
extern "C" __global__ void limit_rates(
    float* as_input, long long inputs, float* as_target, long long outputs, const float* input_limit,
    float input_pairs, float target_pairs, int first_summed_input, int summed_inputs,
    int first_summed_output, int summed_outputs, float delay, float budget) {
    const long long k = thread_number();
    auto limit = [&](float pairs, int first_summed, int summed) {
        if (k >= first_summed && k - first_summed < summed) pairs *= delay;
        return budget / (pairs + 1e-9f);
    };
    if (k < inputs) {
        const float pairs = as_input[k] * input_pairs;
        as_input[k] = fminf(limit(pairs, first_summed_input, summed_inputs), input_limit[k]);
    }
    if (k < outputs) {
        as_target[k] = limit(as_target[k] * target_pairs, first_summed_output, summed_outputs);
    }
}
