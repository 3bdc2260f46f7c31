#include "gpu/cuda/cupti.h"

#include <dlfcn.h>
#include <string.h>

#include "base/clock.h"
#include "base/fork_lock.h"
#include "gpu/cuda/cupti_buffers.h"
#include "gpu/kernels.h"
#include "gpu/launches.h"
#include "patch/slots.h"

#define LIBRARY_OF_KINETO "libtorch_cpu.so"

enum state { OFF, ON, TAKEN_OVER, UNLOADABLE, UNSAFE, HELD, FAILED };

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
    int (*GetResultString)(int, const char **);
} cupti;

static const int kinds[] = {KIND_KERNEL, KIND_COPY, KIND_FILL, KIND_PEER_COPY};

static enum state state;
static int error;
static uint32_t version;
static const char *error_name;
static bool has_been_on, has_our_clock;
static void *subscriber;

// Newer builds of torch.profiler (Kineto) do not subscribe to CUPTI. They register their own buffer
// callbacks, which replace ours, so we watch for that call.
static int on_kineto_registration(void *on_requested, void *on_completed);
static struct redirection kineto_registration = {.hook = (void *)on_kineto_registration};

static int on_kineto_registration(void *on_requested, void *on_completed) {
    CAS(state, ON, TAKEN_OVER);
    STORE(has_our_clock, false);  // It sets a clock of its own too.
    return ((int (*)(void *, void *))redirection_original(&kineto_registration))(on_requested,
                                                                                 on_completed);
}

// The hook stays for good, to tell whether our clock has been replaced since we left.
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

static bool is_launch(const char *function) {
    return strstr(function, "Launch") || strstr(function, "Memcpy") || strstr(function, "Memset");
}

static void on_api_call(void *unused, int domain, uint32_t id, const struct api_call *call) {
    (void)unused, (void)id;
    if (domain != DOMAIN_DRIVER && domain != DOMAIN_RUNTIME) return;
    if (!cupti_is_on() || !call->function || !is_launch(call->function)) return;
    if (call->phase == PHASE_EXIT) launch_end(call->correlation);
    else launch_begin(call->correlation, call->function, strstr(call->function, "Graph"));
}

#define BIND(name) ((cupti.name = (__typeof__(cupti.name))dlsym(library, "cupti" #name)) != NULL)

static bool load(const char *path) {
    if (cupti.GetResultString) return true;
    void *library = dlopen(path, RTLD_LAZY | RTLD_NODELETE);
    if (!library) return false;
    (void)BIND(ActivityRegisterTimestampCallback);  // Since CUDA 11.6.
    return BIND(GetVersion) && BIND(Subscribe) && BIND(Unsubscribe) && BIND(EnableDomain) &&
           BIND(ActivityRegisterCallbacks) && BIND(ActivityEnable) && BIND(ActivityDisable) &&
           BIND(ActivityFlushAll) && BIND(ActivityGetNextRecord) &&
           BIND(ActivityGetNumDroppedRecords) && BIND(GetResultString);
}

static int enable(bool (*may_continue)(void)) {
    // This comes first. Otherwise the earliest records would use the wall clock, which can jump.
    // It is done only once, since each further time gives one record on another clock.
    if (cupti.ActivityRegisterTimestampCallback && !EXCHANGE(has_our_clock, true))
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

static void note_result(int result) {
    const char *name = NULL;
    if (result) cupti.GetResultString(result, &name);
    RELEASE(error_name, name);
    STORE(error, result);
}

static enum state subscribe(const char *path, bool (*may_continue)(void)) {
    if (!load(path)) return UNLOADABLE;
    if (!may_continue()) return OFF;
    uint32_t found = 0;
    cupti.GetVersion(&found);
    STORE(version, found);
    if (found == VERSION_OF_CUDA_13_0) return UNSAFE;
    // Subscribing comes first, because it fails if another profiler is using CUPTI.
    note_result(cupti.Subscribe(&subscriber, on_api_call, NULL));
    return !error ? ON : error == RESULT_HELD_BY_ANOTHER ? HELD : FAILED;
}

// Whatever is enabled is the other profiler's now, so nothing is disabled.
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
    if (!(before == OFF || (before == UNLOADABLE && is_new_path)) || !kernels_reset()) return;
    RELEASE(state, subscribe(path, may_continue));
    if (!may_continue() || !cupti_is_on()) return;
    watch_for_kineto();
    STORE(has_been_on, true);
    bool has_buffers =
        cupti_buffers_reset(cupti.ActivityGetNextRecord, !cupti.ActivityRegisterTimestampCallback);
    note_result(has_buffers ? enable(may_continue) : RESULT_OUT_OF_MEMORY);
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
    // cuptiFinalize would take it out altogether, but has crashed programs with several threads.
    if (CAS(state, ON, OFF)) cupti.Unsubscribe(subscriber);
}

bool cupti_is_on(void) {
    return ACQUIRE(state) == ON;
}

void cupti_write_state(struct batch *batch) {
    static const char *const names[] = {"off",    "on",   "held",  "unloadable",
                                        "unsafe", "held", "failed"};
    batch_event(batch, "kernel_timing", 5);
    pack_string(batch->out, names[ACQUIRE(state)]);
    pack_uint(batch->out, (uint32_t)LOAD(error));
    pack_bool(batch->out, LOAD(has_been_on));
    pack_uint(batch->out, LOAD(version));
    pack_string(batch->out, ACQUIRE(error_name));
}

// CUDA cannot be used in the child, so CUPTI is not told.
void cupti_forget_after_fork(void) {
    state = OFF;
}
