#include "record/calls.h"

#include "base/clock.h"
#include "record/budget.h"
#include "record/capture.h"
#include "record/sampling.h"

#define MAX_BACKGROUND_CALLS 1024
#define TIMED_BITS 5                    // One hook in 32 times itself.
#define LONGEST_HOOK (2 * MICROSECOND)  // A longer one was interrupted.

static struct call background_calls[MAX_BACKGROUND_CALLS];

void calls_forget_background(void) {
    for (size_t i = 0; i < MAX_BACKGROUND_CALLS; i++)
        if (LOAD(background_calls[i].token)) STORE(background_calls[i].token, NULL);
}

struct call *call_innermost(struct thread *thread) {
    for (; thread->depth; RELEASE(thread->depth, thread->depth - 1)) {
        struct call *call = &thread->calls[thread->depth - 1];
        if (LIKELY(LOAD(call->token))) return call;
    }
    return NULL;
}

// Each moment goes to whichever call is innermost, so self times add up however calls overlap.
static void account_self_time(struct thread *thread, struct call *innermost, uint64_t now) {
    uint64_t time = clock_between(thread->last_switch, now) * thread->self_weight;
    if (innermost) STORE(innermost->self, innermost->self + time);
    thread->last_switch = now;
    STORE(thread->self_weight, sampling_weight_at(now));
}

static void publish(struct call *entry, const struct call *call) {
    STORE(entry->start, call->start);
    STORE(entry->self, call->self);
    STORE(entry->op, call->op);
    entry->caller = call->caller;
    entry->owner = call->owner;
    entry->module = call->module;
    STORE(entry->is_operator, call->is_operator);
    STORE(entry->weight, call->weight);
    entry->is_of_torch = call->is_of_torch;
    entry->is_detailed = call->is_detailed;
    entry->attribution = call->attribution;
    RELEASE(entry->token, LOAD(call->token));
}

struct call *call_begin(struct thread *thread, const void *token, struct op op) {
    struct call *parent = call_innermost(thread);
    if (UNLIKELY(thread->depth == MAX_DEPTH)) {
        count_drop();
        return NULL;
    }
    bool is_inside_operator = parent && parent->is_operator;
    struct call call = {
        .token = token,
        .start = clock_fast(),
        .op = op.id,
        .caller = parent ? parent->op : NO_NAME,
        // People know a tensor by the operator they called, not by the `empty` within it.
        .owner = is_inside_operator ? parent->owner : op.id,
        .module = is_inside_operator ? parent->module : NO_NAME,
        .is_operator = op.is_operator,
        .weight = 1,
    };
    account_self_time(thread, parent, call.start);
    publish(&thread->calls[thread->depth], &call);
    RELEASE(thread->depth, thread->depth + 1);
    return &thread->calls[thread->depth - 1];
}

void call_begin_background(const void *token, struct op op, uint32_t weight) {
    for (struct call *call = background_calls; call < background_calls + MAX_BACKGROUND_CALLS;
         call++) {
        if (LOAD(call->token) || !CAS(call->token, NULL, token)) continue;
        STORE(call->op, op.id);
        STORE(call->weight, (uint8_t)weight);
        STORE(call->start, clock_fast());
        return;
    }
    count_drop();
}

static void count_module(struct thread_buffer *buffer, const struct call *call, uint64_t total) {
    bool is_sampled = call->attribution == IS_SAMPLED;
    enum counter_kind kind = is_sampled ? COUNTER_MODULE : COUNTER_INSTANCE;
    uint64_t *values =
        counter_table_values(&buffer->counters, counter_key(kind, call->op, call->module));
    if (!values) return;
    values[COLUMN_SELF] += is_sampled ? LOAD(sampling.detail_weight) * call->self : call->self;
    if (call->attribution != IS_ITS_MODULE) return;
    values[COLUMN_CALLS] += call->weight;
    values[COLUMN_TOTAL] += total * call->weight;
}

static void sample(struct thread_buffer *buffer, const struct call *call,
                   const struct inputs *inputs, uint64_t total) {
    if (inputs->count)
        thread_buffer_sample_call(
            buffer,
            &(struct call_sample){
                .op = call->op, .module = call->module, .duration = total, .inputs = *inputs});
}

static void count_cost(struct overhead *overhead, const struct call *call, uint64_t hook_start) {
    uint32_t cost = call->is_of_torch ? TORCH_CALL_COST : NATIVE_CALL_COST;
    overhead->calls += call->is_of_torch * call->weight;
    overhead->cost += cost + call->is_detailed * DETAIL_COST;
    overhead->full_cost += cost * call->weight;
    if (LIKELY(fib_hash(hook_start) >> (64 - TIMED_BITS)) || call->is_detailed) return;
    uint64_t time = clock_between(hook_start, clock_fast());
    if (time >= LONGEST_HOOK) return;
    overhead->timings++;
    overhead->timed += (uint32_t)time;
}

// Whether a call of the same op encloses this call's caller. This is asked at the call's end, so
// that a call which merely overlaps it does not count.
static bool is_nested_indirectly(const struct thread *thread, const struct call *call) {
    if (call->caller == call->op) return false;
    for (const struct call *outer = thread->calls; outer < call; outer++)
        if (UNLIKELY(LOAD(outer->op) == call->op) && LOAD(outer->token)) return true;
    return false;
}

// A call that began on another thread has no `inputs`.
static void count(struct thread *thread, const struct call *call, const struct inputs *inputs,
                  uint64_t now) {
    struct thread_buffer *buffer = thread_take_buffer(thread);
    if (UNLIKELY(!buffer)) return;
    uint64_t total = clock_between(call->start, now);
    if (LIKELY(call->weight || call->self))
        thread_buffer_count_call(buffer, call->op, call->caller, call->self, total, call->weight);
    if (inputs && UNLIKELY(is_nested_indirectly(thread, call)))
        thread_buffer_count_nested(buffer, call->op, total * call->weight);
    if (UNLIKELY(call->attribution)) count_module(buffer, call, total);
    if (UNLIKELY(call->is_detailed)) sample(buffer, call, inputs, total);
    capture_call(inputs ? LOAD(thread->tid) : BACKGROUND_TID, call->op, call->start, now);
    count_cost(&buffer->overhead, call, now);
    thread_return_buffer(thread, buffer);
}

static struct call *innermost_with(struct thread *thread, const void *token) {
    for (uint32_t index = thread->depth; index--;)
        if (LOAD(thread->calls[index].token) == token) return &thread->calls[index];
    return NULL;
}

void call_abandon(struct thread *thread, const void *token) {
    struct call *call = innermost_with(thread, token);
    if (call) STORE(call->token, NULL);
    count_drop();
}

COLD static bool end_out_of_order(struct thread *thread, const void *token, uint64_t now) {
    const struct call *call = innermost_with(thread, token);
    if (!call) return false;
    uint32_t index = (uint32_t)(call - thread->calls);
    count(thread, &thread->calls[index], &thread->inputs[index], now);
    // The next call outlasts this one, so this one was not its caller.
    if (index + 1 < thread->depth) thread->calls[index + 1].caller = call->caller;
    for (; index + 1 < thread->depth; index++) {
        publish(&thread->calls[index], &thread->calls[index + 1]);
        thread->inputs[index] = thread->inputs[index + 1];
    }
    RELEASE(thread->depth, thread->depth - 1);
    return true;
}

static bool end_among(struct thread *thread, struct call *calls, uint32_t length, const void *token,
                      uint64_t now) {
    for (struct call *call = calls; call < calls + length; call++) {
        if (ACQUIRE(call->token) != token) continue;
        struct call ended = {.start = LOAD(call->start),
                             .self = LOAD(call->self),
                             .op = LOAD(call->op),
                             .weight = LOAD(call->weight)};
        if (CAS(call->token, token, NULL)) count(thread, &ended, NULL, now);
        return true;
    }
    return false;
}

COLD static void end_foreign(struct thread *thread, const void *token, uint64_t now) {
    if (end_among(thread, background_calls, MAX_BACKGROUND_CALLS, token, now)) return;
    for (uint32_t index = 0; index < threads_count(); index++) {
        struct thread *other = threads_get(index);
        if (other && ACQUIRE(other->epoch) == thread->epoch &&
            end_among(thread, other->calls, ACQUIRE(other->depth), token, now))
            return;
    }
}

bool call_end_here(struct thread *thread, const void *token, uint64_t now) {
    struct call *innermost = call_innermost(thread);
    account_self_time(thread, innermost, now);
    if (UNLIKELY(!innermost || LOAD(innermost->token) != token))
        return end_out_of_order(thread, token, now);
    uint32_t index = thread->depth - 1;
    count(thread, innermost, &thread->inputs[index], now);
    RELEASE(thread->depth, index);
    return true;
}

void call_end(struct thread *thread, const void *token, uint64_t now) {
    if (UNLIKELY(!call_end_here(thread, token, now))) end_foreign(thread, token, now);
}
