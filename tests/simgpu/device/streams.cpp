// Streams, graphs and events. Work runs at once and in order, unless its stream is capturing. But a
// copy on a non-blocking stream runs as late as it may, so that a missing wait shows.
#include <map>
#include <mutex>

#include "device.h"

using Graph = std::vector<Work>;
struct Stream { Graph* capture; bool is_invalidated; unsigned flags; };
struct Event { bool is_captured; Stream* stream; };

static int open_captures;
static std::recursive_mutex device_in_use;
static std::map<Stream*, Graph> late_copies;

// CUDA's handles 0, 1 and 2 name default streams.
static bool is_default(Stream* stream) { return size_t(stream) <= 2; }

bool is_capturing(Stream* stream) { return !is_default(stream) && stream->capture; }

static void finish_copies(Stream* stream) {
    const std::lock_guard lock(device_in_use);
    for (Work& copy : late_copies[stream]) copy();
    late_copies.erase(stream);
}

cudaError_t submit(Stream* stream, Count kind, Work work) {
    if (is_capturing(stream)) {
        stream->capture->push_back(work);
        return cudaSuccess;
    }
    const std::lock_guard lock(device_in_use);
    ++sim_counts[kind];
    if (sim_skips_work || failure) return cudaSuccess;
    if (kind == COPIES && !is_default(stream) && stream->flags & cudaStreamNonBlocking) {
        late_copies[stream].push_back(work);
        return cudaSuccess;
    }
    finish_copies(stream);
    work();
    return cudaSuccess;
}

cudaError_t wait_for(Stream* stream) {
    if (is_capturing(stream)) {
        stream->is_invalidated = true;
        return cudaErrorStreamCaptureUnsupported;
    }
    finish_copies(stream);
    ++sim_counts[WAITS];
    return failure;
}

extern "C" {

int sim_cudaDeviceSynchronize() {
    const std::lock_guard lock(device_in_use);
    while (!late_copies.empty()) finish_copies(late_copies.begin()->first);
    return open_captures ? cudaErrorStreamCaptureUnsupported : wait_for(nullptr);
}

int sim_cudaStreamCreateWithFlags(Stream** stream, unsigned flags) {
    *stream = new Stream{nullptr, false, flags};
    return cudaSuccess;
}
int sim_cudaStreamCreateWithPriority(Stream** stream, unsigned flags) {
    return sim_cudaStreamCreateWithFlags(stream, flags);
}
int sim_cudaStreamCreate(Stream** stream) { return sim_cudaStreamCreateWithFlags(stream, 0); }
int sim_cudaStreamGetFlags(Stream* stream, unsigned* flags) {
    *flags = is_default(stream) ? 0 : stream->flags;
    return cudaSuccess;
}
int sim_cudaStreamDestroy() { return cudaSuccess; }  // A library's handle may still name it.
int sim_cudaStreamSynchronize(Stream* stream) { return wait_for(stream); }
int sim_cudaStreamQuery(Stream* stream) {
    finish_copies(stream);
    return is_capturing(stream) ? wait_for(stream) : failure;
}
int sim_cudaStreamWaitEvent(Stream*, Event* event) {
    finish_copies(event->stream);
    return cudaSuccess;
}

int sim_cudaStreamIsCapturing(Stream* stream, cudaStreamCaptureStatus* status) {
    if (!is_capturing(stream)) *status = cudaStreamCaptureStatusNone;
    else if (stream->is_invalidated) *status = cudaStreamCaptureStatusInvalidated;
    else *status = cudaStreamCaptureStatusActive;
    return cudaSuccess;
}
int sim_cudaStreamBeginCapture(Stream* stream) {
    if (is_default(stream) || stream->capture) return cudaErrorStreamCaptureUnsupported;
    stream->capture = new Graph;
    stream->is_invalidated = false;
    ++open_captures;
    return cudaSuccess;
}
int sim_cudaStreamEndCapture(Stream* stream, Graph** graph) {
    if (!is_capturing(stream)) return cudaErrorIllegalState;
    *graph = stream->capture;
    stream->capture = nullptr;
    --open_captures;
    return stream->is_invalidated ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

int sim_cudaGraphInstantiate(Graph** runnable, Graph* graph) {
    *runnable = new Graph(*graph);
    return cudaSuccess;
}
int sim_cudaGraphDestroy(Graph* graph) {
    delete graph;
    return cudaSuccess;
}
int sim_cudaGraphExecDestroy(Graph* graph) { return sim_cudaGraphDestroy(graph); }
int sim_cudaGraphUpload() { return cudaSuccess; }
int sim_cudaGraphLaunch(Graph* graph, Stream* stream) {
    return submit(stream, REPLAYS, [=] {
        for (Work& work : *graph) {
            if (!failure) work();
        }
    });
}

int sim_cudaEventCreate(Event** event) {
    *event = new Event{};
    return cudaSuccess;
}
int sim_cudaEventCreateWithFlags(Event** event) { return sim_cudaEventCreate(event); }
int sim_cudaEventDestroy(Event* event) {
    delete event;
    return cudaSuccess;
}
int sim_cudaEventRecord(Event* event, Stream* stream) {
    *event = {is_capturing(stream), stream};
    return cudaSuccess;
}
int sim_cudaEventQuery(Event* event) {
    finish_copies(event->stream);
    return event->is_captured ? cudaErrorCapturedEvent : cudaSuccess;
}
int sim_cudaEventSynchronize(Event* event) {
    return event->is_captured ? cudaErrorCapturedEvent : wait_for(event->stream);
}
}
