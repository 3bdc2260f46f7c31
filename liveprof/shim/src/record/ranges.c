#include "record/ranges.h"

#include "base/clock.h"

#define MAX_RANGE_DEPTH 96
#define MAX_BACKGROUND 1024

static bool wants_nvtx;
static struct call background[MAX_BACKGROUND];

void ranges_set_nvtx(bool is_wanted) {
    STORE(wants_nvtx, is_wanted);
}

bool ranges_want_nvtx(void) {
    return LOAD(wants_nvtx);
}

uint16_t nvtx_range_named(const char *name) {
    return label_named(nvtx_engine, name && *name ? name : "(unnamed range)");
}

struct call *range_begin(struct thread *thread, const void *token, uint16_t op, const void *task) {
    if (thread->depth >= MAX_RANGE_DEPTH) return NULL;
    struct call *call = call_begin(thread, token, (struct op){op, false}, CALLBACK_COST);
    if (call) call->task = task;
    return call;
}

void range_begin_background(const void *token, uint16_t op) {
    for (struct call *call = background; call < background + MAX_BACKGROUND; call++) {
        if (LOAD(call->token) || !CAS(call->token, NULL, token)) continue;
        STORE(call->op, op);
        STORE(call->start, clock_fast());
        return;
    }
    count_drop();
}

void ranges_forget_background(void) {
    for (size_t i = 0; i < MAX_BACKGROUND; i++)
        if (LOAD(background[i].token)) STORE(background[i].token, NULL);
}

// Ends a call in a list that may be another thread's. Returns its index, or -1 if it is not there.
static int end_among(struct thread *thread, struct call *calls, uint32_t length, const void *token,
                     uint64_t now) {
    for (struct call *call = calls; call < calls + length; call++) {
        if (ACQUIRE(call->token) != token) continue;
        struct call ended = {
            .start = LOAD(call->start), .self = LOAD(call->self), .op = LOAD(call->op)};
        if (CAS(call->token, token, NULL)) call_count_off_stack(thread, &ended, now);
        return (int)(call - calls);
    }
    return -1;
}

static bool end_in(struct thread *thread, struct thread *other, const void *token, uint64_t now) {
    struct thread_tables *tables = other->tables;
    int index = end_among(thread, tables->calls, ACQUIRE(other->depth), token, now);
    if (index < 0)
        return end_among(thread, tables->suspended, ACQUIRE(other->suspended_count), token, now) >=
               0;
    // The other thread may be idle, and its status would go on showing the range.
    uint64_t entry = LOAD(other->status->calls[index]);
    if (!ACQUIRE(tables->calls[index].token)) CAS(other->status->calls[index], entry, 0);
    return true;
}

COLD static void end_elsewhere(struct thread *thread, const void *token, uint64_t now) {
    if (end_among(thread, background, MAX_BACKGROUND, token, now) >= 0) return;
    for (uint32_t index = 0; index < threads_count(); index++) {
        struct thread *other = threads_get(index);
        if (other && ACQUIRE(other->epoch) == thread->epoch && end_in(thread, other, token, now))
            return;
    }
}

void range_end(struct thread *thread, const void *token, uint64_t now) {
    if (UNLIKELY(!call_end(thread, token, now))) end_elsewhere(thread, token, now);
}

void range_push(struct thread *thread, const void *token, uint16_t op, const void *task) {
    if (range_begin(thread, token, op, task)) return;
    thread->dropped_ranges++;
    count_drop();
}

void range_pop(struct thread *thread, const void *token) {
    uint64_t now = clock_fast();
    if (thread->dropped_ranges) {
        thread->dropped_ranges--;
        return;
    }
    if (call_end(thread, token, now)) return;
    // Another task has pushed it, as an earlier cell of a notebook may. That is only certain if
    // there is just one such range.
    uint32_t count = thread->suspended_count, candidates = 0;
    for (uint32_t i = 0; i < count; i++)
        candidates += LOAD(thread->tables->suspended[i].token) == token;
    if (candidates == 1) end_among(thread, thread->tables->suspended, count, token, now);
}

static bool is_running(const struct call *call, const struct running_tasks *running) {
    for (uint32_t i = 0; i < running->count; i++)
        if (running->tasks[i] == call->task) return true;
    return !call->task;
}

static void suspend_others(struct thread *thread, const struct running_tasks *running) {
    for (uint32_t index = 0; index < thread->depth;) {
        struct call *call = &thread->tables->calls[index];
        if (is_running(call, running)) {
            index++;
            continue;
        }
        uint16_t count = thread->suspended_count;
        if (count < MAX_SUSPENDED) {
            call_move(&thread->tables->suspended[count], call);
            RELEASE(thread->suspended_count, count + 1);
        } else {
            count_drop();
        }
        call_remove(thread, index);
    }
}

static void resume(struct thread *thread, const struct running_tasks *running) {
    struct call *suspended = thread->tables->suspended, *kept = suspended;
    for (struct call *call = suspended; call < suspended + thread->suspended_count; call++) {
        if (!LOAD(call->token)) continue;
        if (is_running(call, running) && thread->depth < MAX_RANGE_DEPTH) call_push(thread, call);
        else if (kept++ != call) call_move(kept - 1, call);
    }
    RELEASE(thread->suspended_count, (uint16_t)(kept - suspended));
}

void ranges_switch_tasks(struct thread *thread, const struct running_tasks *running) {
    // Nobody saw when its task stopped running, so an inner task's range gets none of this time.
    const struct call *innermost = call_innermost(thread);
    const void *outermost_task = running->count ? running->tasks[running->count - 1] : NULL;
    uint64_t now = clock_fast();
    if (innermost && innermost->task && innermost->task != outermost_task)
        thread->last_switch = now;
    call_account_self_time(thread, now);
    suspend_others(thread, running);
    resume(thread, running);
}
