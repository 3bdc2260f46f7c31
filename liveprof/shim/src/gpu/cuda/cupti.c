#include "gpu/cuda/cupti.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/fork_lock.h"
#include "gpu/cuda/cupti_buffers.h"
#include "gpu/kernels.h"
#include "patch/slots.h"
#include "python/python_api.h"

#define LIBRARY_OF_KINETO "libtorch_cpu.so"

enum state { OFF, ON, TAKEN_OVER, TO_BE_FINALIZED, BEING_FINALIZED, UNLOADABLE, HELD, FAILED };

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
static bool has_seen_graphs, has_seen_runtime, was_finalized, is_exiting;
static int open_captures;
static void *subscriber;
static pthread_t our_thread;

// Newer builds of torch.profiler (Kineto) do not subscribe to CUPTI. They register their own buffer
// callbacks, which replace ours, so we watch for that call.
static int on_kineto_registration(void *on_requested, void *on_completed);
static struct redirection kineto_registration = {.hook = (void *)on_kineto_registration};

static int on_kineto_registration(void *on_requested, void *on_completed) {
    if (!CAS(state, ON, TAKEN_OVER)) CAS(state, TO_BE_FINALIZED, TAKEN_OVER);
    return ((int (*)(void *, void *))LOAD(kineto_registration.original))(on_requested,
                                                                         on_completed);
}

// The hook stays for good, since a finalization may still be waiting long after we have gone.
static void watch_for_kineto(void) {
    void *library =
        kineto_registration.count ? NULL : dlopen(LIBRARY_OF_KINETO, RTLD_LAZY | RTLD_NOLOAD);
    if (!library ||
        redirection_find(&kineto_registration, library, "cuptiActivityRegisterCallbacks"))
        return;
    fork_lock();
    redirection_apply(&kineto_registration);
    fork_unlock();
}

// Before CUDA 12.6, a program that has used graphs under CUPTI crashes once it is finalized.
static bool can_be_finalized(void) {
    return LOAD(version) >= VERSION_OF_CUDA_12_6 || !LOAD(has_seen_graphs);
}

static void note_graphs(const struct api_call *call) {
    const char *function = call->function ?: "";
    bool is_beginning = strstr(function, "BeginCapture");
    if (is_beginning || strstr(function, "Graph")) STORE(has_seen_graphs, true);
    if (is_beginning && call->phase != PHASE_EXIT) FETCH_ADD(open_captures, 1);
    if (call->phase == PHASE_EXIT && LOAD(open_captures) > 0 && strstr(function, "EndCapture"))
        FETCH_ADD(open_captures, -1);
}

// Finalizing has crashed everywhere except on the way out of one of the target's own calls. That
// excludes a driver call inside a runtime call, and the capture of a graph, which any wait spoils.
static bool is_safe_point(int domain) {
    return (domain == DOMAIN_RUNTIME || !LOAD(has_seen_runtime)) && LOAD(open_captures) <= 0 &&
           !pthread_equal(pthread_self(), LOAD(our_thread)) && !LOAD(is_exiting) &&
           !python_is_finalizing();
}

static void on_api_call(void *unused, int domain, uint32_t id, const struct api_call *call) {
    (void)unused, (void)id;
    if (domain != DOMAIN_DRIVER && domain != DOMAIN_RUNTIME) return;
    if (domain == DOMAIN_RUNTIME && !LOAD(has_seen_runtime)) STORE(has_seen_runtime, true);
    note_graphs(call);
    enum state now = ACQUIRE(state);
    if (call->phase != PHASE_EXIT) {
        if (now == ON) kernels_note_launch(call->correlation);
    } else if (now == TO_BE_FINALIZED && is_safe_point(domain) &&
               CAS(state, TO_BE_FINALIZED, BEING_FINALIZED)) {
        cupti.Unsubscribe(subscriber);
        if (can_be_finalized()) STORE(was_finalized, cupti.Finalize() == 0);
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

static int enable(bool (*may_continue)(void)) {
    // This comes first. Otherwise the earliest records would use the wall clock, which can jump.
    if (cupti.ActivityRegisterTimestampCallback)
        cupti.ActivityRegisterTimestampCallback(clock_monotonic);
    int result = cupti.ActivityRegisterCallbacks(cupti_buffer_requested, cupti_buffer_completed);
    if (!result) result = cupti.EnableDomain(true, subscriber, DOMAIN_RUNTIME);
    if (!result) result = cupti.EnableDomain(true, subscriber, DOMAIN_DRIVER);
    for (size_t i = 0; may_continue() && !result && i < LENGTH(kinds); i++)
        result = cupti.ActivityEnable(kinds[i]);
    return result;
}

static void disable(void) {
    for (size_t i = 0; i < LENGTH(kinds); i++) cupti.ActivityDisable(kinds[i]);
}

static enum state subscribe(const char *path, bool (*may_continue)(void)) {
    if (!load(path)) return UNLOADABLE;
    if (!may_continue()) return OFF;
    uint32_t found = 0;
    cupti.GetVersion(&found);
    STORE(version, found);
    STORE(open_captures, 0);
    // Subscribing comes first, because it fails if another profiler is using CUPTI.
    STORE(error, cupti.Subscribe(&subscriber, on_api_call, NULL));
    return !error ? ON : error == RESULT_HELD_BY_ANOTHER ? HELD : FAILED;
}

// Whatever is enabled is the other profiler's now, so nothing is disabled or finalized.
static void yield_to_kineto(void) {
    if (ACQUIRE(state) != TAKEN_OVER) return;
    cupti.Unsubscribe(subscriber);
    RELEASE(state, HELD);
}

void cupti_start(const char *path, bool (*may_continue)(void)) {
    static const char *last_path;
    bool is_new_path = EXCHANGE(last_path, path) != path;
    yield_to_kineto();
    enum state before = ACQUIRE(state);
    bool may_begin =
        before == OFF || before == TO_BE_FINALIZED || (before == UNLOADABLE && is_new_path);
    if (!may_begin || !kernels_reset()) return;
    STORE(our_thread, pthread_self());
    if (before != TO_BE_FINALIZED) RELEASE(state, subscribe(path, may_continue));
    else if (!CAS(state, TO_BE_FINALIZED, ON)) return;
    if (!may_continue() || !cupti_is_on()) return;
    watch_for_kineto();
    bool has_buffers =
        cupti_buffers_reset(cupti.ActivityGetNextRecord, EXCHANGE(was_finalized, false));
    STORE(error, has_buffers ? enable(may_continue) : RESULT_OUT_OF_MEMORY);
    if (!error) return;
    disable();
    cupti.Unsubscribe(subscriber);
    RELEASE(state, FAILED);
}

void cupti_collect(bool is_forced) {
    if (!cupti_is_on()) return;
    cupti.ActivityFlushAll(is_forced ? FLUSH_FORCED : 0);
    size_t dropped = 0;
    if (cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped) == 0) kernels_note_loss(dropped);
    cupti_buffers_read();
}

void cupti_stop(void) {
    yield_to_kineto();
    if (ACQUIRE(state) >= UNLOADABLE) RELEASE(state, OFF);
    if (!cupti_is_on()) return;
    disable();
    cupti_collect(true);
    if (can_be_finalized()) CAS(state, ON, TO_BE_FINALIZED);
    else if (CAS(state, ON, OFF)) cupti.Unsubscribe(subscriber);
}

void cupti_note_exit(void) {
    STORE(is_exiting, true);
}

bool cupti_is_on(void) {
    return ACQUIRE(state) == ON;
}

void cupti_write_state(struct batch *batch) {
    static const char *const names[] = {"off", "on",         "held", "off",
                                        "off", "unloadable", "held", "failed"};
    batch_event(batch, "kernel_timing", 3);
    pack_string(batch->out, names[ACQUIRE(state)]);
    pack_uint(batch->out, (uint32_t)LOAD(error));
    pack_bool(batch->out, !can_be_finalized());
}

// CUDA cannot be used in the child, so CUPTI is not told.
void cupti_forget_after_fork(void) {
    state = OFF;
}
