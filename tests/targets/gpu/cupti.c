// A double of libcupti, built on NVIDIA's headers. It aborts where the real one is known to crash,
// or would slow the GPU down. $CUPTI_DOUBLE makes it "held", "failing", "hanging", "dropping",
// "busy" (a kernel is always in flight), "stray" (its first record is on the wall clock), "damaged"
// (the second record of each buffer is bad), or gives it a version, as in "130000".
#include <assert.h>
#include <cupti_activity.h>
#include <cupti_version.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "gpu/cuda/cupti_abi.h"
#include "tracer.h"

#define SAME_PLACE(ours, field, theirs, its_field) \
    _Static_assert(offsetof(struct ours, field) == offsetof(theirs, its_field), #theirs " " #field)
#define SAME_RECORD(ours, theirs)                    \
    SAME_PLACE(ours, activity.start, theirs, start); \
    SAME_PLACE(ours, activity.end, theirs, end);     \
    SAME_PLACE(ours, device, theirs, deviceId);      \
    SAME_PLACE(ours, stream, theirs, streamId);      \
    SAME_PLACE(ours, correlation, theirs, correlationId)
#define SAME_VALUE(ours, theirs) _Static_assert((int)ours == (int)theirs, #theirs)

SAME_RECORD(kernel_record, CUpti_ActivityKernel9);
SAME_RECORD(kernel_record, CUpti_ActivityKernel8);
SAME_RECORD(copy_record, CUpti_ActivityMemcpy5);
SAME_RECORD(copy_record, CUpti_ActivityMemset4);
SAME_RECORD(peer_copy_record, CUpti_ActivityMemcpyPtoP4);
SAME_PLACE(kernel_record, name, CUpti_ActivityKernel9, name);
SAME_PLACE(kernel_record, name, CUpti_ActivityKernel8, name);
SAME_PLACE(activity, direction, CUpti_ActivityMemcpy5, copyKind);
SAME_PLACE(activity, direction, CUpti_ActivityMemcpyPtoP4, copyKind);
SAME_PLACE(api_call, function, CUpti_CallbackData, functionName);
SAME_PLACE(api_call, correlation, CUpti_CallbackData, correlationId);
SAME_VALUE(RESULT_HELD_BY_ANOTHER, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
SAME_VALUE(RESULT_OUT_OF_MEMORY, CUPTI_ERROR_OUT_OF_MEMORY);
SAME_VALUE(RESULT_NO_MORE_RECORDS, CUPTI_ERROR_MAX_LIMIT_REACHED);
SAME_VALUE(FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
SAME_VALUE(DOMAIN_DRIVER, CUPTI_CB_DOMAIN_DRIVER_API);
SAME_VALUE(DOMAIN_RUNTIME, CUPTI_CB_DOMAIN_RUNTIME_API);
SAME_VALUE(PHASE_EXIT, CUPTI_API_EXIT);
SAME_VALUE(KIND_COPY, CUPTI_ACTIVITY_KIND_MEMCPY);
SAME_VALUE(KIND_FILL, CUPTI_ACTIVITY_KIND_MEMSET);
SAME_VALUE(KIND_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
SAME_VALUE(KIND_PEER_COPY, CUPTI_ACTIVITY_KIND_MEMCPY2);

#define MAX_IN_FLIGHT 16384

union record {
    CUpti_ActivityKernel9 kernel;
    CUpti_ActivityMemcpy5 copy;
    CUpti_ActivityMemset4 fill;
    CUpti_ActivityMemcpyPtoP4 peer_copy;
    char room[256];  // Later versions of each are longer.
};

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static CUpti_CallbackFunc callback;
static CUpti_TimestampCallbackFunc timestamp;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static uint8_t *buffer;
static size_t size, used, dropped;
static uint64_t enabled;
static int has_domains, has_subscriber, strays;

static struct queued {
    struct work work;
    uint32_t correlation;
} in_flight[MAX_IN_FLIGHT];
static size_t in_flight_count;

int toy_subscriptions, toy_finalizations;

static const char *mode(void) {
    return getenv("CUPTI_DOUBLE") ?: "";
}

static int is(const char *wanted) {
    return strcmp(mode(), wanted) == 0;
}

static int64_t now_by(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000ll + now.tv_nsec;
}

static void deliver(void) {
    if (buffer) complete(NULL, 0, buffer, size, used);
    buffer = NULL;
}

static void add(union record record) {
    if (buffer && used + sizeof record > size) deliver();
    if (!buffer) request(&buffer, &size, &(size_t){0}), used = 0;
    assert(buffer);
    if (is("dropping")) dropped++;
    else memcpy(buffer + used, &record, sizeof record), used += sizeof record;
}

static union record record_of(struct work work, uint32_t correlation) {
    static const int directions[] = {[WORK_COPY_TO_GPU] = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
                                     [WORK_COPY_TO_HOST] = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
                                     [WORK_COPY_ON_GPU] = CUPTI_ACTIVITY_MEMCPY_KIND_DTOD,
                                     [WORK_PEER_COPY] = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP};
    union record record = {.room = {0}};
#define FILL(member, type, ...)                                                     \
    record.member = (type) {                                                        \
        __VA_ARGS__, .start = work.start, .end = work.end, .deviceId = work.device, \
            .streamId = work.stream, .correlationId = correlation                   \
    }
    if (work.kind == WORK_KERNEL)
        FILL(kernel, CUpti_ActivityKernel9, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
             .name = work.name);
    else if (work.kind == WORK_FILL) FILL(fill, CUpti_ActivityMemset4, CUPTI_ACTIVITY_KIND_MEMSET);
    else if (work.kind == WORK_PEER_COPY)
        FILL(peer_copy, CUpti_ActivityMemcpyPtoP4, CUPTI_ACTIVITY_KIND_MEMCPY2,
             directions[work.kind]);
    else FILL(copy, CUpti_ActivityMemcpy5, CUPTI_ACTIVITY_KIND_MEMCPY, directions[work.kind]);
    return record;
}

struct reading {
    int64_t ours, theirs;
};

// The best of several tries, since the thread may be interrupted between the two clocks.
static struct reading read_both_clocks(void) {
    struct reading best = {0};
    for (int64_t tries = 8, least = INT64_MAX; tries--;) {
        int64_t before = now_by(CLOCK_MONOTONIC), theirs = timestamp();
        int64_t spread = now_by(CLOCK_MONOTONIC) - before;
        if (spread < least) least = spread, best = (struct reading){before + spread / 2, theirs};
    }
    return best;
}

// The program's clock may have other units, so each time is placed by 2 readings of that.
static int64_t on_chosen_clock(int64_t time) {
    static CUpti_TimestampCallbackFunc known;
    static struct reading first;
    static double rate;
    if (!timestamp || (strays && strays--))
        return time - now_by(CLOCK_MONOTONIC) + now_by(CLOCK_REALTIME);
    if (known != timestamp) {
        known = timestamp, first = read_both_clocks(), rate = 0;
        usleep(20000);
    }
    if (rate == 1) return time - first.ours + first.theirs;
    struct reading last = read_both_clocks();
    rate = (double)(last.theirs - first.theirs) / (last.ours - first.ours);
    if (rate > 0.999 && rate < 1.001) return rate = 1, time - first.ours + first.theirs;
    return last.theirs + (int64_t)((time - last.ours) * rate);
}

// A record is only complete once its work has ended. Otherwise it has no times.
static void retire(int is_forced) {
    size_t kept = 0;
    int64_t now = now_by(CLOCK_MONOTONIC);
    for (struct queued *each = in_flight; each < in_flight + in_flight_count; each++) {
        struct work work = each->work;
        if (work.end > now && !is_forced) {
            in_flight[kept++] = *each;
            continue;
        }
        int has_ended = work.end <= now;
        work.start = has_ended ? on_chosen_clock(work.start) : 0;
        work.end = has_ended ? on_chosen_clock(work.end) : 0;
        add(record_of(work, each->correlation));
    }
    in_flight_count = kept;
}

static void call_back(CUpti_ApiCallbackSite site, const char *function, uint32_t correlation) {
    CUpti_CallbackData call = {site, function, .correlationId = correlation};
    CUpti_CallbackFunc subscriber = callback;
    if (subscriber && has_domains) subscriber(NULL, CUPTI_CB_DOMAIN_RUNTIME_API, 0, &call);
}

static uint32_t enter(const char *function) {
    static uint32_t last = (1 << 20) - 3;  // So that the ids soon wrap around liveprof's table.
    uint32_t correlation = __sync_add_and_fetch(&last, 1);
    call_back(CUPTI_API_ENTER, function, correlation);
    return correlation;
}

static void leave(const char *function, uint32_t correlation) {
    call_back(CUPTI_API_EXIT, function, correlation);
}

static const char *interned(const char *name) {
    static void *names;
    __compar_fn_t compare = (__compar_fn_t)strcmp;
    return *(char **)(tfind(name, &names, compare) ?: tsearch(strdup(name), &names, compare));
}

static void queue(struct work work, uint32_t correlation) {
    pthread_mutex_lock(&lock);
    if (in_flight_count == MAX_IN_FLIGHT) retire(0);
    if (in_flight_count == MAX_IN_FLIGHT) usleep(20000), retire(1);
    if (enabled >> record_of(work, 0).kernel.kind & 1) {
        if (!buffer) request(&buffer, &size, &(size_t){0}), used = 0;
        work.name = work.name ? interned(work.name) : NULL;
        in_flight[in_flight_count++] = (struct queued){work, correlation};
    }
    pthread_mutex_unlock(&lock);
}

static struct tracer tracer = {enter, leave, queue, 0};

CUptiResult cuptiGetVersion(uint32_t *version) {
    return *version = atoi(mode()) ?: CUPTI_API_VERSION, CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **name) {
    int is_known = result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    return *name = is_known ? "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES" : "CUPTI_ERROR", CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc function,
                           void *data) {
    assert(toy_is_initialized());
    if (is("held") || has_subscriber) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    callback = function, has_subscriber = 1, *handle = (CUpti_SubscriberHandle)&tracer;
    return toy_subscriptions++, CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    callback = NULL, has_domains = has_subscriber = 0;
    return toy_subscriptions--, CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t is_on, CUpti_SubscriberHandle handle,
                              CUpti_CallbackDomain domain) {
    return has_domains = (int)is_on, CUPTI_SUCCESS;
}

// As the real one does, it gives one record on another clock after each further registration.
CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
    assert(!enabled);
    strays = timestamp || is("stray");
    return timestamp = clock, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc lend,
                                           CUpti_BuffersCallbackCompleteFunc take) {
    return request = lend, complete = take, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    assert(request && kind != CUPTI_ACTIVITY_KIND_KERNEL);
    if (is("failing")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    tracer.started = now_by(CLOCK_MONOTONIC) - 100000000;  // So that made-up work has ended.
    toy_tracer = &tracer;
    return enabled |= kind < 64 ? 1ull << kind : 0, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    assert(!is("130000"));  // That version can deadlock here.
    return enabled &= ~(kind < 64 ? 1ull << kind : 0), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    while (is("hanging")) pause();
    pthread_mutex_lock(&lock);
    retire(flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    if (flag || !is("busy")) deliver();
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *start, size_t filled, CUpti_Activity **record) {
    if (*record && is("damaged")) return CUPTI_ERROR_INVALID_KIND;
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
    return toy_finalizations++, CUPTI_SUCCESS;
}

// Launches many kernels of 4 ns, one every 10 ns. With the lock held, no buffer is read meanwhile.
void toy_flood(long first, long count) {
    pthread_mutex_lock(&lock);
    for (long i = first; i < first + count; i++)
        toy_launch("cudaLaunchKernel", "flood", 0, 10 * i, 10 * i + 4);
    retire(0);
    pthread_mutex_unlock(&lock);
}
