// A double of libcupti, built on NVIDIA's headers. It aborts where the real one is known to crash,
// or would slow the GPU down. $CUPTI_DOUBLE makes it "old", "held", "failing", "hanging",
// "dropping" or "busy", which is with a kernel always in flight.
#include <assert.h>
#include <cupti_activity.h>
#include <cupti_version.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "gpu/cuda/cupti_abi.h"

#define SAME_PLACE(ours, field, theirs, its_field) \
    _Static_assert(offsetof(struct ours, field) == offsetof(theirs, its_field), #theirs " " #field)
#define SAME_RECORD(ours, theirs)                    \
    SAME_PLACE(ours, activity.start, theirs, start); \
    SAME_PLACE(ours, activity.end, theirs, end);     \
    SAME_PLACE(ours, device, theirs, deviceId);      \
    SAME_PLACE(ours, correlation, theirs, correlationId)
#define SAME_VALUE(ours, theirs) _Static_assert((int)ours == (int)theirs, #theirs)

SAME_RECORD(kernel_record, CUpti_ActivityKernel9);
SAME_RECORD(kernel_record, CUpti_ActivityKernel6);
SAME_RECORD(copy_record, CUpti_ActivityMemcpy5);
SAME_RECORD(copy_record, CUpti_ActivityMemset4);
SAME_RECORD(peer_copy_record, CUpti_ActivityMemcpyPtoP4);
SAME_PLACE(kernel_record, name, CUpti_ActivityKernel9, name);
SAME_PLACE(kernel_record, name, CUpti_ActivityKernel6, name);
SAME_PLACE(activity, direction, CUpti_ActivityMemcpy5, copyKind);
SAME_PLACE(activity, direction, CUpti_ActivityMemcpyPtoP4, copyKind);
SAME_PLACE(api_call, function, CUpti_CallbackData, functionName);
SAME_PLACE(api_call, correlation, CUpti_CallbackData, correlationId);
SAME_VALUE(RESULT_HELD_BY_ANOTHER, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
SAME_VALUE(RESULT_OUT_OF_MEMORY, CUPTI_ERROR_OUT_OF_MEMORY);
SAME_VALUE(FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
SAME_VALUE(DOMAIN_DRIVER, CUPTI_CB_DOMAIN_DRIVER_API);
SAME_VALUE(DOMAIN_RUNTIME, CUPTI_CB_DOMAIN_RUNTIME_API);
SAME_VALUE(PHASE_EXIT, CUPTI_API_EXIT);
SAME_VALUE(KIND_COPY, CUPTI_ACTIVITY_KIND_MEMCPY);
SAME_VALUE(KIND_FILL, CUPTI_ACTIVITY_KIND_MEMSET);
SAME_VALUE(KIND_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
SAME_VALUE(KIND_PEER_COPY, CUPTI_ACTIVITY_KIND_MEMCPY2);

union record {
    CUpti_ActivityKernel9 kernel;
    CUpti_ActivityMemcpy5 copy;
    CUpti_ActivityMemset4 fill;
    CUpti_ActivityMemcpyPtoP4 peer_copy;
};

extern void (*toy_tracer)(const char *, const char *, int, long, long);
int toy_is_initialized(void);

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static CUpti_CallbackFunc callback;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static uint8_t *buffer;
static size_t size, used, dropped;
static uint64_t enabled;
static int has_domains, has_clock, has_graphs, is_capturing;
static __thread int is_in_exit_callback;

int toy_subscriptions, toy_finalizations;

static int is(const char *mode) {
    return getenv("CUPTI_DOUBLE") && strcmp(getenv("CUPTI_DOUBLE"), mode) == 0;
}

static void deliver(void) {
    if (buffer) complete(NULL, 0, buffer, size, used);
    buffer = NULL;
}

static void add(union record record) {
    if (!(enabled >> record.kernel.kind & 1)) return;
    if (buffer && used + sizeof record > size) deliver();
    if (!buffer) request(&buffer, &size, &(size_t){0}), used = 0;
    assert(buffer);
    if (is("dropping")) dropped++;
    else memcpy(buffer + used, &record, sizeof record), used += sizeof record;
}

static void trace(const char *function, const char *name, int device, long start, long end) {
    static uint32_t id = (1 << 20) - 3;  // So that the ids soon wrap around liveprof's table.
    pthread_mutex_lock(&lock);
    CUpti_CallbackData call = {CUPTI_API_ENTER, function, .correlationId = ++id};
    if (callback && has_domains) callback(NULL, CUPTI_CB_DOMAIN_RUNTIME_API, 0, &call);
    int is_graph = strstr(function, "Graph") != NULL;
    has_graphs |= is_graph;
    if (strstr(function, "Capture")) is_capturing = strstr(function, "Begin") != NULL;
#define TIMES .start = start, .end = end, .deviceId = device, .correlationId = id
    if (strcmp(function, "cudaMemcpy") == 0)
        add((union record){
            .copy = {CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, TIMES}});
    else if (strcmp(function, "cudaMemcpyPeer") == 0)
        add((union record){
            .peer_copy = {CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, TIMES}});
    else if (strcmp(function, "cudaMemset") == 0)
        add((union record){.fill = {CUPTI_ACTIVITY_KIND_MEMSET, TIMES}});
    for (int node = 0; name && node < (is_graph ? 3 : 1); node++)
        add((union record){.kernel = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, TIMES,
                                      .graphId = is_graph, .name = strdup(name)}});
    call.callbackSite = CUPTI_API_EXIT;
    is_in_exit_callback = syscall(SYS_gettid) == getpid();
    if (callback && has_domains) callback(NULL, CUPTI_CB_DOMAIN_RUNTIME_API, 0, &call);
    is_in_exit_callback = 0;
    pthread_mutex_unlock(&lock);
}

CUptiResult cuptiGetVersion(uint32_t *version) {
    return *version = is("old") ? 22 : CUPTI_API_VERSION, CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc function,
                           void *data) {
    assert(toy_is_initialized() && !callback);
    if (is("held")) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    callback = function;
    toy_tracer = trace;
    return toy_subscriptions++, CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    pthread_mutex_lock(&lock);
    callback = NULL, has_domains = 0;
    pthread_mutex_unlock(&lock);
    return toy_subscriptions--, CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t is_on, CUpti_SubscriberHandle handle,
                              CUpti_CallbackDomain domain) {
    return has_domains = (int)is_on, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
    assert(callback && !enabled);
    return has_clock = 1, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc lend,
                                           CUpti_BuffersCallbackCompleteFunc take) {
    assert(callback);
    return request = lend, complete = take, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    assert(callback && has_clock && request && kind != CUPTI_ACTIVITY_KIND_KERNEL);
    if (is("failing")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    return enabled |= 1ull << kind, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    assert(callback);
    return enabled &= ~(1ull << kind), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    while (is("hanging")) pause();
    pthread_mutex_lock(&lock);
    if (flag || !is("busy")) deliver();
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *start, size_t filled, CUpti_Activity **record) {
    *record = (CUpti_Activity *)(*record ? (uint8_t *)*record + sizeof(union record) : start);
    return (uint8_t *)*record < start + filled ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
    pthread_mutex_lock(&lock);
    *count = dropped, dropped = 0;
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize(void) {
    assert(is_in_exit_callback && !enabled && !is_capturing && !buffer &&
           !(is("old") && has_graphs));
    // A last record, whose name does not outlive this call.
    enabled = ~0ull;
    add((union record){.kernel = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .start = 1, .end = 2,
                                  .name = (char *)8}});
    enabled = 0;
    deliver();
    return toy_tracer = NULL, has_clock = 0, toy_finalizations++, CUPTI_SUCCESS;
}

// Launches more at once than any buffers hold.
void toy_flood(long count) {
    pthread_mutex_lock(&lock);
    for (long i = 1; i <= count; i++) trace("cudaLaunchKernel", "flood", 0, 10 * i, 10 * i + 4);
    pthread_mutex_unlock(&lock);
}
