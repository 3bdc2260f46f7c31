#include "cupti.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "clock.h"
#include "kernels.h"
#include "pages.h"
#include "tally.h"

// CUPTI keeps a buffer until all its records are complete, so a large one would come late.
#define BUFFER_SIZE (256u << 10)
#define BUFFERS 64

enum state { OFF, ON, TO_BE_FINALIZED, BEING_FINALIZED, UNLOADABLE, HELD, FAILED };
enum buffer_state { FREE, LENT, FILLED };

static struct {
    int (*GetVersion)(uint32_t *);
    int (*Subscribe)(void **, void (*)(void *, int, uint32_t, const struct api_call *), void *);
    int (*Unsubscribe)(void *);
    int (*EnableDomain)(uint32_t, void *, int);
    int (*ActivityRegisterTimestampCallback)(uint64_t (*)(void));
    int (*ActivityRegisterCallbacks)(void (*)(uint8_t **, size_t *, size_t *),
                                     void (*)(void *, uint32_t, uint8_t *, size_t, size_t));
    int (*ActivityEnable)(int);
    int (*ActivityDisable)(int);
    int (*ActivityFlushAll)(uint32_t);
    int (*ActivityGetNextRecord)(uint8_t *, size_t, const struct activity **);
    int (*ActivityGetNumDroppedRecords)(void *, uint32_t, size_t *);
    int (*Finalize)(void);
} cupti;

static const int kinds[] = {KIND_KERNEL, KIND_COPY, KIND_FILL, KIND_PEER_COPY};

static enum state state;
static int error;
static uint32_t version;
static bool has_seen_graphs;
static void *subscriber;
static pthread_t our_thread;

static uint8_t (*buffers)[BUFFER_SIZE];
static enum buffer_state buffer_states[BUFFERS];
static size_t filled_sizes[BUFFERS];

// With none to lend, CUPTI drops records and counts them.
static void lend_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
    size_t index = 0;
    while (index < BUFFERS && !REPLACE(buffer_states[index], FREE, LENT)) index++;
    *buffer = index < BUFFERS ? buffers[index] : NULL;
    *size = index < BUFFERS ? BUFFER_SIZE : 0;
    *most_records = 0;
}

static void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                        size_t filled) {
    (void)context, (void)stream, (void)size;
    size_t index = ((uintptr_t)buffer - (uintptr_t)buffers) / BUFFER_SIZE;
    if (index >= BUFFERS) return;  // An earlier profiler's.
    filled_sizes[index] = filled;
    RELEASE(buffer_states[index], FILLED);
}

// Before CUDA 12.6, a program that has used graphs under CUPTI crashes once it is finalized.
static bool can_be_finalized(void) {
    return LOAD(version) >= VERSION_OF_CUDA_12_6 || !LOAD(has_seen_graphs);
}

static void on_api_call(void *unused, int domain, uint32_t id, const struct api_call *call) {
    (void)unused, (void)id;
    if (domain != DOMAIN_DRIVER && domain != DOMAIN_RUNTIME) return;
    if (LOAD(version) < VERSION_OF_CUDA_12_6 && call->function && strstr(call->function, "Graph"))
        STORE(has_seen_graphs, true);
    enum state now = ACQUIRE(state);
    if (call->site != SITE_EXIT) {
        if (now == ON) kernels_note_launch(call->correlation);
    } else if (now == TO_BE_FINALIZED && !pthread_equal(pthread_self(), LOAD(our_thread)) &&
               REPLACE(state, TO_BE_FINALIZED, BEING_FINALIZED)) {
        // Anywhere but here, on the way out of one of the target's own calls, it has crashed.
        cupti.Unsubscribe(subscriber);
        if (can_be_finalized()) cupti.Finalize();
        RELEASE(state, OFF);
    }
}

#define BIND(name) ((cupti.name = (__typeof__(cupti.name))dlsym(library, "cupti" #name)) != NULL)

static bool load(const char *path) {
    if (cupti.Finalize) return true;
    void *library = dlopen(path, RTLD_LAZY | RTLD_NODELETE);
    if (!library) return false;
    (void)BIND(ActivityRegisterTimestampCallback);  // Since CUDA 11.6.
    return BIND(GetVersion) && BIND(Subscribe) && BIND(Unsubscribe) && BIND(EnableDomain) &&
           BIND(ActivityRegisterCallbacks) && BIND(ActivityEnable) && BIND(ActivityDisable) &&
           BIND(ActivityFlushAll) && BIND(ActivityGetNextRecord) &&
           BIND(ActivityGetNumDroppedRecords) && BIND(Finalize);
}

static int enable(void) {
    // First, or the earliest records would be on the wall clock, which can jump.
    if (cupti.ActivityRegisterTimestampCallback)
        cupti.ActivityRegisterTimestampCallback(clock_monotonic);
    int result = cupti.ActivityRegisterCallbacks(lend_buffer, take_buffer);
    if (!result) result = cupti.EnableDomain(true, subscriber, DOMAIN_RUNTIME);
    if (!result) result = cupti.EnableDomain(true, subscriber, DOMAIN_DRIVER);
    for (size_t i = 0; !result && i < LENGTH(kinds); i++) result = cupti.ActivityEnable(kinds[i]);
    return result;
}

static void disable(void) {
    for (size_t i = 0; i < LENGTH(kinds); i++) cupti.ActivityDisable(kinds[i]);
}

static enum state subscribe(const char *path) {
    if (!load(path)) return UNLOADABLE;
    uint32_t found = 0;
    cupti.GetVersion(&found);
    STORE(version, found);
    // Before all else, since that alone tells whether another profiler is using it.
    STORE(error, cupti.Subscribe(&subscriber, on_api_call, NULL));
    return !error ? ON : error == RESULT_HELD_BY_ANOTHER ? HELD : FAILED;
}

void cupti_start(const char *path) {
    static const char *last_path;
    bool is_new_path = EXCHANGE(last_path, path) != path;
    enum state before = ACQUIRE(state);
    if (before == ON || before == BEING_FINALIZED || (before >= UNLOADABLE && !is_new_path)) return;
    if (!buffers && !(buffers = pages_reserve(BUFFERS * sizeof *buffers))) return;
    if (!kernels_reset()) return;
    STORE(our_thread, pthread_self());
    if (before != TO_BE_FINALIZED) RELEASE(state, subscribe(path));
    else if (!REPLACE(state, TO_BE_FINALIZED, ON)) return;
    if (!cupti_is_on()) return;
    STORE(error, enable());
    if (!error) return;
    disable();
    cupti.Unsubscribe(subscriber);
    RELEASE(state, FAILED);
}

void cupti_collect(bool is_last) {
    if (!cupti_is_on()) return;
    cupti.ActivityFlushAll(is_last ? FLUSH_FORCED : 0);
    for (size_t index = 0; index < BUFFERS; index++) {
        if (ACQUIRE(buffer_states[index]) != FILLED) continue;
        const struct activity *record = NULL;
        while (cupti.ActivityGetNextRecord(buffers[index], filled_sizes[index], &record) == 0)
            kernels_count(record);
        RELEASE(buffer_states[index], FREE);
    }
    size_t dropped = 0;
    if (cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped) == 0) count_drops(dropped);
}

void cupti_stop(void) {
    if (ACQUIRE(state) >= UNLOADABLE) RELEASE(state, OFF);
    if (!cupti_is_on()) return;
    disable();
    cupti_collect(true);
    if (can_be_finalized()) {
        RELEASE(state, TO_BE_FINALIZED);
    } else {
        cupti.Unsubscribe(subscriber);
        RELEASE(state, OFF);
    }
}

bool cupti_is_on(void) {
    return ACQUIRE(state) == ON;
}

void cupti_write_state(struct batch *batch) {
    static const char *const names[] = {"off", "on", "off", "off", "unloadable", "held", "failed"};
    batch_event(batch, "kernel_timing", 3);
    pack_string(batch->out, names[ACQUIRE(state)]);
    pack_uint(batch->out, (uint32_t)LOAD(error));
    pack_bool(batch->out, !can_be_finalized());
}

// CUDA cannot be used in the child, so CUPTI is not told.
void cupti_forget_after_fork(void) {
    state = OFF;
}
