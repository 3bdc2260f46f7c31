// Streams, events and graphs.
#include <pthread.h>
#include <stdlib.h>

#include "runtime.h"

#define LAUNCH_LATENCY 2000
#define LONGEST_QUEUE 200000000  // A launch blocks while so much work is waiting.
#define SPINNING_TIME 100000
#define MAX_NODES 4096

struct CUstream_st {
    int device, id;
    int64_t busy_until;
    cudaGraph_t capture;
};

struct CUevent_st {
    int64_t time;
};

struct CUgraph_st {
    size_t count;
    struct work nodes[MAX_NODES];  // Each one's `end` is its duration.
};

static struct CUstream_st default_streams[DEVICES] = {{0, 7}, {1, 7}};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int64_t later(int64_t one, int64_t other) {
    return one > other ? one : other;
}

// CUDA has 3 small numbers for default streams.
static cudaStream_t resolved(cudaStream_t stream) {
    return (size_t)stream > 2 ? stream : &default_streams[current_device];
}

// The real one spins throughout, which would take a core from other tests.
static void wait_until(int64_t time) {
    for (int64_t left; (left = time - ledger_clock()) > 0;)
        if (left > SPINNING_TIME)
            nanosleep(&(struct timespec){.tv_nsec = (left - SPINNING_TIME) % 1000000000}, NULL);
}

void stream_queue(const struct call *call, cudaStream_t stream, enum work_kind kind,
                  const char *name, int64_t duration) {
    stream = resolved(stream);
    if (stream->capture) {
        if (stream->capture->count == MAX_NODES) abort();
        stream->capture->nodes[stream->capture->count++] =
            (struct work){kind, name, .end = duration};
        return;
    }
    wait_until(stream->busy_until - LONGEST_QUEUE);
    struct ledger_entry *ledger = ledger_of(stream->device);
    pthread_mutex_lock(&lock);
    int64_t start = later(stream->busy_until, ledger_clock() + LAUNCH_LATENCY);
    int64_t end = stream->busy_until = start + duration;
    ledger->busy += later(end - later(start, ledger->busy_until), 0);
    ledger->busy_until = later(ledger->busy_until, end);
    pthread_mutex_unlock(&lock);
    struct work work = {kind, name, stream->device, stream->id, start, end};
    if (call->tracer) call->tracer->queue(work, call->correlation);
}

void stream_wait(cudaStream_t stream) {
    wait_until(resolved(stream)->busy_until);
}

int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    return *least = 0, *greatest = -3, cudaSuccess;
}

int cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) {
    static int last_id = 12;
    *stream = calloc(1, sizeof **stream);
    **stream = (struct CUstream_st){current_device, __sync_add_and_fetch(&last_id, 1)};
    return cudaSuccess;
}

int cudaStreamSynchronize(cudaStream_t stream) {
    TRACED;
    return stream_wait(stream), cudaSuccess;
}

int cudaStreamQuery(cudaStream_t stream) {
    return resolved(stream)->busy_until > ledger_clock() ? cudaErrorNotReady : cudaSuccess;
}

int cudaDeviceSynchronize(void) {
    TRACED;
    return wait_until(ledger_of(current_device)->busy_until), cudaSuccess;
}

int cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    return *event = calloc(1, sizeof **event), cudaSuccess;
}

int cudaEventDestroy(cudaEvent_t event) {
    return free(event), cudaSuccess;
}

int cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return event->time = later(resolved(stream)->busy_until, ledger_clock()), cudaSuccess;
}

int cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    return cudaEventRecord(event, stream);
}

int cudaEventQuery(cudaEvent_t event) {
    return event->time > ledger_clock() ? cudaErrorNotReady : cudaSuccess;
}

int cudaEventSynchronize(cudaEvent_t event) {
    TRACED;
    return wait_until(event->time), cudaSuccess;
}

int cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
    return *milliseconds = (end->time - start->time) / 1e6f, cudaSuccess;
}

int cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    stream = resolved(stream);
    return stream->busy_until = later(stream->busy_until, event->time), cudaSuccess;
}

int cudaStreamBeginCapture(cudaStream_t stream, int mode) {
    TRACED;
    return resolved(stream)->capture = calloc(1, sizeof(struct CUgraph_st)), cudaSuccess;
}

int cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    TRACED;
    return *graph = resolved(stream)->capture, resolved(stream)->capture = NULL, cudaSuccess;
}

int cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
    return *status = resolved(stream)->capture != NULL, cudaSuccess;
}

int cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                             unsigned long long *id, cudaGraph_t *graph) {
    if (id) *id = (size_t)resolved(stream)->capture;
    if (graph) *graph = resolved(stream)->capture;
    return cudaStreamIsCapturing(stream, status);
}

int cudaGraphGetNodes(cudaGraph_t graph, void *nodes, size_t *count) {
    return *count = graph->count, cudaSuccess;
}

// A graph is its own executable, and is never freed.
int cudaGraphInstantiateWithFlags(cudaGraph_t *executable, cudaGraph_t graph, uint64_t flags) {
    return *executable = graph, cudaSuccess;
}

int cudaGraphLaunch(cudaGraph_t graph, cudaStream_t stream) {
    TRACED;
    for (struct work *node = graph->nodes; node < graph->nodes + graph->count; node++)
        stream_queue(&call, stream, node->kind, node->name, node->end);
    return cudaSuccess;
}
