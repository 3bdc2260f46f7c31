#include "record/capture.h"

#include "base/clock.h"
#include "base/pages.h"
#include "record/ops.h"
#include "record/threads.h"

#define MAX_CALLS 500000
#define CALLS_PER_FRAME 8192
#define HOOK_TIMEOUT (50 * MILLISECOND)

struct captured_call {
    uint64_t start, end;
    uint32_t tid;
    uint16_t op;
    uint16_t serial;  // This is written last, so it marks the entry as complete.
};

static struct captured_call *calls;
// Hooks read these 3 variables. The deadline is 0 while nothing is being captured.
HOT_DATA static uint64_t deadline;
static uint16_t serial;
static _Alignas(64) uint64_t claimed;

static struct {
    const void *owner;
    uint64_t start, start_monotonic, end;
    bool has_stopped, is_full;
    uint32_t count, next, written;
} capture;

void capture_release(void) {
    if (!capture.owner) pages_release(EXCHANGE(calls, NULL), MAX_CALLS * sizeof *calls);
}

bool capture_is_on(void) {
    return capture.owner;
}

bool capture_has_stopped(void) {
    return capture.has_stopped;
}

bool capture_is_owned_by(const void *owner) {
    return capture.owner == owner;
}

void capture_forget_after_fork(void) {
    deadline = 0;
    capture.owner = NULL;
}

bool capture_start(const void *owner, uint64_t duration) {
    if (capture.owner || !pages_reserve_once((void **)&calls, MAX_CALLS * sizeof *calls))
        return false;
    capture = (__typeof__(capture)){owner, clock_fast(), clock_monotonic(), .end = 0};
    STORE(serial, serial % UINT16_MAX + 1);
    STORE(claimed, 0);
    RELEASE(deadline, capture.start + duration);
    return true;
}

COLD static void list_call(uint32_t tid, uint16_t op, uint64_t start, uint64_t end) {
    uint16_t current = LOAD(serial);
    if (LOAD(claimed) >= MAX_CALLS) return;
    uint64_t index = FETCH_ADD(claimed, 1);
    if (index >= MAX_CALLS) return;
    struct captured_call *call = &calls[index];
    STORE(call->start, start);
    STORE(call->end, end);
    STORE(call->tid, tid);
    STORE(call->op, op);
    RELEASE(call->serial, current);
}

void capture_call(uint32_t tid, uint16_t op, uint64_t start, uint64_t end) {
    if (UNLIKELY(end < LOAD_IN_ORDER(deadline))) list_call(tid, op, start, end);
}

static bool is_written(const struct captured_call *call) {
    return ACQUIRE(call->serial) == serial;
}

static void stop(void) {
    uint64_t planned = EXCHANGE(deadline, 0), now = clock_fast();
    threads_await_hooks(HOOK_TIMEOUT);
    capture.has_stopped = true;
    capture.is_full = LOAD(claimed) >= MAX_CALLS;
    capture.count = capture.is_full ? MAX_CALLS : (uint32_t)LOAD(claimed);
    capture.end = capture.is_full ? capture.start : now < planned ? now : planned;
    for (const struct captured_call *call = calls; call < calls + capture.count; call++)
        if (is_written(call) && LOAD(call->end) > capture.end) capture.end = LOAD(call->end);
}

void capture_drop(const void *owner) {
    if (capture.owner != owner) return;
    if (!capture.has_stopped) stop();
    pages_clear(calls, MAX_CALLS * sizeof *calls);
    capture.owner = NULL;
}

enum column { TID, OP, AGE, DURATION, COLUMNS };

static uint64_t value_of(const struct captured_call *call, enum column column) {
    if (column == TID) return LOAD(call->tid);
    if (column == OP) return LOAD(call->op);
    return clock_between(LOAD(call->start), column == AGE ? capture.end : LOAD(call->end));
}

static void write_calls(struct batch *batch) {
    // The calls are chosen once, so that the columns agree even if a late hook is still writing.
    static uint32_t chosen[CALLS_PER_FRAME];
    uint32_t count = 0;
    for (; capture.next < capture.count && count < CALLS_PER_FRAME; capture.next++)
        if (is_written(&calls[capture.next])) chosen[count++] = capture.next;

    batch_event(batch, "calls", COLUMNS);
    for (enum column column = 0; column < COLUMNS; column++) {
        pack_array(batch->out, count);
        for (uint32_t i = 0; i < count; i++)
            pack_uint(batch->out, value_of(&calls[chosen[i]], column));
    }
    capture.written += count;
}

bool capture_write_next(struct packer *out) {
    if (!capture.has_stopped) stop();
    uint64_t duration = clock_between(capture.start, capture.end);
    struct batch batch = batch_begin(out, capture.start_monotonic + duration);
    bool has_calls = capture.next < capture.count;
    if (has_calls) {
        if (!capture.next) ops_write_names(&batch, 0);
        write_calls(&batch);
    } else {
        batch_event(&batch, "capture", 3);
        pack_uint(out, duration);
        pack_uint(out, capture.written);
        pack_bool(out, capture.is_full);
        capture_drop(capture.owner);
    }
    batch_end(&batch);
    return has_calls;
}
