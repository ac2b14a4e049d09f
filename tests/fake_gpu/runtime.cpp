// Runs a CUDA kernel on the CPU, one block at a time, with a fiber for each thread.
//
// The kernel is compiled with -fsanitize=thread but linked with the hooks below, so every load and
// store comes through `check`. That finds overruns, misaligned accesses, reads of shared memory that
// nothing wrote, and races, whether or not they happen to change the result.
#define _XOPEN_SOURCE 700
#define EMULATOR_RUNTIME
#include "cuda.h"

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <deque>
#include <map>
#include <random>
#include <unordered_map>
#include <vector>

namespace {

constexpr unsigned WARP = 32;
constexpr size_t STACK_BYTES = 1 << 16;
constexpr size_t GAP = 4096;  // Unowned bytes around each shared array.

enum Access { READ, L2_READ, WRITE, ATOMIC, ACCESS_KINDS };
enum State { READY, AT_SHUFFLE, AT_BARRIER, FINISHED };
constexpr const char* ACCESS_NAMES[] = {"read", "read", "write", "atomic add"};

// Who last touched a word. Blocks count from 1, and `phase` counts the block's barriers.
struct Visit { uint32_t block = 0, phase = 0; uint16_t thread = 0; bool several = false; };
struct Word { Visit last[ACCESS_KINDS]; };
constexpr size_t PAGE = 256;
using Page = std::array<Word, PAGE>;  // Made when first touched, so an array may be huge.
struct Region { char* start; size_t bytes; bool shared; std::unordered_map<size_t, Page> pages; };

struct Fiber {
    std::vector<char> stack = std::vector<char>(STACK_BYTES);
    jmp_buf resume;
    bool started = false;
    State state;
    int barrier_line, distance;
    float offered, received;
};

void (*kernel)(void**);
void** arguments;
size_t argument_count;
dim3 grid, block;
unsigned threads, thread, block_number, phase;
std::deque<Fiber> fibers;
std::deque<Region> regions;
std::map<int, std::vector<char>> shared_arrays;
jmp_buf scheduler, abandon;
char problem[512];

void pause(State state) {
    fibers[thread].state = state;
    if (!_setjmp(fibers[thread].resume)) _longjmp(scheduler, 1);
}

void run_kernels_forever() {
    while (true) {
        kernel(arguments);
        pause(FINISHED);
    }
}

void resume(unsigned which) {
    Fiber& fiber = fibers[thread = which];
    if (_setjmp(scheduler)) return;
    if (fiber.started) _longjmp(fiber.resume, 1);
    // ucontext only starts a fiber: switching with it costs a system call.
    fiber.started = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = fiber.stack.data();
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, run_kernels_forever, 0);
    setcontext(&context);
}

void run_warp_to_barrier(unsigned first) {
    while (true) {
        unsigned shuffling = 0;
        for (unsigned t = first; t < std::min(first + WARP, threads); ++t) {
            if (fibers[t].state == READY) resume(t);
            shuffling += fibers[t].state == AT_SHUFFLE;
        }
        if (shuffling == 0) return;
        if (shuffling < WARP) emulator::fail("divergent shuffle: not every lane reached it");
        for (unsigned t = first; t < first + WARP; ++t) {
            fibers[t].received = fibers[t ^ fibers[t].distance].offered;
            fibers[t].state = READY;
        }
    }
}

void run_block(std::vector<unsigned>& warps, std::mt19937& random) {
    for (unsigned t = 0; t < threads; ++t) fibers[t].state = READY;
    for (phase = 0;; ++phase) {
        std::shuffle(warps.begin(), warps.end(), random);
        for (unsigned first : warps) run_warp_to_barrier(first);
        int line = 0;
        for (unsigned t = 0; t < threads; ++t) {
            if (fibers[t].state == FINISHED) continue;
            if (line && fibers[t].barrier_line != line) emulator::fail("divergent barrier");
            line = fibers[t].barrier_line;
            fibers[t].state = READY;
        }
        if (!line) return;
    }
}

// Training reads rows with __ldcg while other blocks add to them. That is meant.
bool conflict(int a, int b) {
    return a == WRITE || b == WRITE || (a == ATOMIC && b == READ) || (a == READ && b == ATOMIC);
}

void fail_at(const char* what, Access access, const char* detail) {
    char text[256];
    snprintf(text, sizeof text, "%s: %s %s", what, ACCESS_NAMES[access], detail);
    emulator::fail(text);
}

void visit(Word& word, Access access, bool shared) {
    bool written = false;
    for (int kind = 0; kind < ACCESS_KINDS; ++kind) {
        const Visit& last = word.last[kind];
        if (last.block == 0 || (shared && last.block != block_number)) continue;
        written |= kind == WRITE;
        const bool unordered = last.block != block_number ||
                               (last.phase == phase && (last.several || last.thread != thread));
        if (unordered && conflict(access, kind)) {
            fail_at("race", access, shared ? "of shared memory" : "of global memory");
        }
    }
    if (shared && !written && access != WRITE) fail_at("uninitialised", access, "of shared memory");
    Visit& last = word.last[access];
    if (!shared && last.block && last.block != block_number) return;  // It stays unordered.
    const bool same_phase = last.block == block_number && last.phase == phase;
    last = {block_number, phase, uint16_t(thread),
            same_phase && (last.several || last.thread != thread)};
}

void check(const void* address, size_t bytes, Access access, size_t alignment = 1) {
    const char* at = (const char*)address;
    if (size_t(at - fibers[thread].stack.data()) < STACK_BYTES) return;
    if (uintptr_t(at) % alignment) fail_at("misaligned", access, "of a vector");
    for (Region& region : regions) {
        if (at < region.start || at + bytes > region.start + region.bytes) continue;
        const size_t first = (at - region.start) / 4, end = (at + bytes - region.start + 3) / 4;
        for (size_t word = first; word < end; ++word) {
            visit(region.pages[word / PAGE][word % PAGE], access, region.shared);
        }
        return;
    }
    if (size_t(at - (char*)arguments) < argument_count * sizeof(void*)) return;
    if (std::count(arguments, arguments + argument_count, address)) return;
    fail_at("out of bounds", access, "outside every array");
}

void add_region(char* start, size_t bytes, bool shared) {
    regions.push_back({start, bytes, shared, {}});
}

template <typename T>
void add_checked(T* address, const T* changes, int count) {
    check(address, count * sizeof(T), ATOMIC, count * sizeof(T));
    for (int k = 0; k < count; ++k) address[k] += changes[k];
}

}  // namespace

namespace emulator {

dim3 thread_index() { return {thread, 0, 0}; }
dim3 block_index() { return block; }
dim3 block_size() { return {threads, 1, 1}; }
dim3 grid_size() { return grid; }

void fail(const char* text) {
    snprintf(problem, sizeof problem, "%s (block %u, thread %u)", text, block.x, thread);
    _longjmp(abandon, 1);
}

void barrier(int line) {
    fibers[thread].barrier_line = line;
    pause(AT_BARRIER);
}

float shuffle_xor(unsigned mask, float value, int distance) {
    if (mask != 0xffffffffu) fail("the emulator shuffles whole warps only");
    fibers[thread].offered = value;
    fibers[thread].distance = distance;
    pause(AT_SHUFFLE);
    return fibers[thread].received;
}

void* shared_array(int line, unsigned long bytes) {
    std::vector<char>& space = shared_arrays[line];
    if (space.empty()) {
        space.assign(bytes + 2 * GAP, char(0xff));  // NaN
        add_region(space.data() + GAP, bytes, true);
    }
    return space.data() + GAP;
}

void load_from_l2(void* result, const void* address, unsigned long bytes) {
    check(address, bytes, L2_READ, bytes);
    memcpy(result, address, bytes);
}

void add_atomically(float* at, const float* changes, int count) { add_checked(at, changes, count); }
void add_atomically(double* at, const double* changes, int count) { add_checked(at, changes, count); }

}  // namespace emulator

extern "C" {

// `sizes` holds the bytes behind each argument that is a pointer. Returns the first fault, or "".
const char* launch(void (*entry)(void**), void** values, const size_t* sizes, size_t count,
                   unsigned grid_x, unsigned grid_y, unsigned block_x, unsigned seed) {
    if (block_x > 1024 || grid_y > 65535) return "the block or the grid is too large";
    kernel = entry, arguments = values, argument_count = count;
    grid = {grid_x, grid_y, 1}, threads = block_x, block_number = 0;
    regions.clear();
    shared_arrays.clear();
    for (size_t k = 0; k < count; ++k) {
        if (sizes[k]) add_region(*(char**)values[k], sizes[k], false);
    }
    if (fibers.size() < threads) fibers.resize(threads);
    for (Fiber& fiber : fibers) fiber.started = false;
    static std::vector<unsigned> warps;
    warps.clear();
    for (unsigned first = 0; first < threads; first += WARP) warps.push_back(first);
    std::mt19937 random(seed);
    if (_setjmp(abandon)) return problem;
    for (block.y = 0; block.y < grid.y; ++block.y) {
        for (block.x = 0; block.x < grid.x; ++block.x) {
            ++block_number;
            run_block(warps, random);
        }
    }
    return "";
}

#define HOOKS(N)                                                         \
    void __tsan_read##N(void* at) { check(at, N, READ); }                \
    void __tsan_write##N(void* at) { check(at, N, WRITE); }                \
    void __tsan_unaligned_read##N(void* at) { check(at, N, READ); }      \
    void __tsan_unaligned_write##N(void* at) { check(at, N, WRITE); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)

void __tsan_read_range(void* at, size_t bytes) { check(at, bytes, READ); }
void __tsan_write_range(void* at, size_t bytes) { check(at, bytes, WRITE); }
void* __tsan_memset(void* at, int value, size_t bytes) {
    check(at, bytes, WRITE);
    return memset(at, value, bytes);
}
void* __tsan_memcpy(void* to, const void* from, size_t bytes) {
    check(from, bytes, READ);
    check(to, bytes, WRITE);
    return memcpy(to, from, bytes);
}
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __ubsan_handle_type_mismatch_v1(void*, void*) { emulator::fail("misaligned access"); }
}
