#include "python/timed_functions.h"

#include "base/clock.h"
#include "base/pages.h"
#include "python/tasks.h"
#include "record/buffers/counter_table.h"
#include "record/spans.h"

#define BUCKET_BITS 13
#define BUCKET_CALLS 8

struct timed_function timed_functions[MAX_TIMED_FUNCTIONS];
uint32_t timed_function_count;

// Generators and coroutines overlap and move between threads, so calls are kept by their frame.
static struct open_call {
    const void *frame;
    uint64_t start;
    bool is_nested;
} (*buckets)[BUCKET_CALLS];

bool timed_functions_exist(void) {
    EACH_TIMED_FUNCTION (each) return true;
    return false;
}

static void begin_range(PyObject *annotation) {
    OWNED arguments = python_attribute(annotation, "init_args");
    // Before nvtx 0.2.11, the message is among the attributes, and may be a registered string.
    OWNED attributes = arguments ? NULL : python_attribute(annotation, "attributes");
    OWNED registered = python_attribute(attributes, "message");
    OWNED string = python_attribute(registered, "string");
    PyObject *message = arguments ? python.PyTuple_GetItem(arguments, 0) : string ?: registered;
    const char *name = message ? python.PyUnicode_AsUTF8AndSize(message, NULL) : NULL;
    python.PyErr_Clear();
    if (ranges_want_nvtx()) task_push_range(annotation, nvtx_range_named(name));
}

bool timed_function_entered(const struct timed_function *function, const void *frame) {
    if (!threads_are_counting()) return false;
    if (function->role == IS_SPAN) {
        span_begin(function->span);
        return true;
    }
    PyObject *self = frame_object(frame, python.plan.frames.first_local);
    if (function->role == STARTS_RANGE) begin_range(self);
    else task_pop_range(self);
    return false;
}

bool timed_function_runs_in(const struct timed_function *function, const void *frame) {
    const struct frame_layout *layout = &python.plan.frames;
    if (function->code != frame_object(frame, layout->code)) return false;
    if (!function->identity) return true;
    if (layout->callee) return function->identity == (uintptr_t)frame_object(frame, layout->callee);
    const uint64_t *cells = &FIELD(uint64_t, frame, layout->first_local) + function->first_cell;
    uint64_t identity = 0;
    for (uint32_t i = 0; i < function->cell_count; i++) identity = hash_pair(identity, cells[i]);
    return identity == function->identity;
}

bool timed_call_is_nested(const struct timed_function *function, const void *frame) {
    while ((frame = FIELD(void *, frame, python.plan.frames.previous)))
        if (timed_function_runs_in(function, frame)) return true;
    return false;
}

// Returns NULL if there is no memory.
static struct open_call *bucket_of(const void *frame) {
    void *table = pages_reserve_once((void **)&buckets, sizeof *buckets << BUCKET_BITS);
    return table ? buckets[fib_hash((uintptr_t)frame) >> (64 - BUCKET_BITS)] : NULL;
}

void timed_call_begin(const struct timed_function *function, const void *frame) {
    struct open_call *bucket = timed_function_entered(function, frame) ? bucket_of(frame) : NULL;
    if (!bucket) return;
    // An abandoned generator never ends, so a full bucket evicts its oldest call. Free entries have
    // a start of 0, so they are chosen first.
    struct open_call *chosen = bucket;
    for (struct open_call *call = bucket; call < bucket + BUCKET_CALLS; call++) {
        bool is_same = LOAD(call->frame) == frame;
        if (is_same || LOAD(call->start) < LOAD(chosen->start)) chosen = call;
        if (is_same) break;
    }
    const void *evicted = EXCHANGE(chosen->frame, frame);
    if (evicted && evicted != frame) count_drop();
    STORE(chosen->is_nested, timed_call_is_nested(function, frame));
    STORE(chosen->start, clock_fast());
}

void timed_call_end(const struct timed_function *function, const void *frame) {
    struct open_call *bucket = bucket_of(frame);
    for (struct open_call *call = bucket; bucket && call < bucket + BUCKET_CALLS; call++) {
        if (LOAD(call->frame) != frame) continue;
        uint64_t start = EXCHANGE(call->start, 0);
        bool is_nested = LOAD(call->is_nested);
        STORE(call->frame, NULL);
        if (start >= function->since)
            span_add(function->span, clock_between(start, clock_fast()), is_nested);
        return;
    }
}
