#include "engines/probes.h"

#include "base/clock.h"
#include "record/calls.h"
#include "record/sampling.h"

#define TINY_CALL (30 * MICROSECOND)  // Timing a longer one costs under 1% of it.
#define SKIPPED_CALL_COST 150
#define MOST_GROWTH 4

static struct last_times {
    uint64_t self, total;
} last_times[MAX_FUNCTION_HOOKS];

NOT_INLINED bool probe_skip(size_t hook) {
    uint16_t op = function_hooks[hook].op.id;
    uint64_t self = LOAD(last_times[hook].self), total = LOAD(last_times[hook].total);
    struct thread *thread = thread_if_recent();
    if (!thread || thread->is_ours || sampling_is_off() || total >= TINY_CALL) return false;
    uint64_t now = clock_fast(), *last_start = &thread->tables->probe_starts[hook % RECENT_PROBES];
    uint64_t interval = clock_between(*last_start, now);
    *last_start = now;
    if (sampling_draw(thread, quota_rarity(&trace_quotas[op], now))) return false;
    // Timing a tiny call makes it several times longer. But on one thread, calls cannot take longer
    // than the time between them.
    if (total > interval) total = interval;
    if (self > total) self = total;

    const struct call *parent = call_innermost(thread);
    struct thread_buffer *buffer = thread_take_buffer(thread);
    if (!buffer) return true;
    union timing_key key = {.kind = ESTIMATED, .op = op, .caller = parent ? parent->op : NO_NAME};
    thread_buffer_log_call(buffer, key, self, total);
    buffer->overhead.fixed += SKIPPED_CALL_COST;
    thread_return_buffer(thread, buffer);
    thread->last_switch += self;  // This takes the time out of its caller's self time.
    return true;
}

NOT_INLINED void probe_note_end(struct thread *thread, size_t hook, const void *token,
                                uint64_t now) {
    const struct call *call = call_innermost(thread);
    if (!call || LOAD(call->token) != token) return;
    struct last_times *last = &last_times[hook];
    uint64_t total = clock_between(call->start, now);
    uint64_t self = call->self + clock_between(thread->last_switch, now);
    // One call that was interrupted must not stand for thousands.
    uint64_t most = MOST_GROWTH * (LOAD(last->total) ?: total);
    STORE(last->total, total < most ? total : most);
    STORE(last->self, self < most ? self : most);
    if (total < TINY_CALL) sampling_charge_trace(call->op, OPAQUE_CALL_COST, now, total);
}
