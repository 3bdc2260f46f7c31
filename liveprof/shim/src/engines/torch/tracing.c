#include "engines/torch/tracing.h"

#include "base/clock.h"
#include "python/python_lines.h"
#include "record/calls.h"

// Tensor subclasses come this way for every op, and no compile reaches its first op this soon.
#define RECHECK_INTERVAL (200 * MICROSECOND)

void tracing_check(struct thread *thread) {
    uint64_t now = clock_fast(), *checked_at = &thread->tables->checked_for_compile;
    if (clock_between(*checked_at, now) < RECHECK_INTERVAL) return;
    *checked_at = now;
    if (!python_is_compiling(thread)) return;
    // Labels stay. A backward node that is having its graph compiled goes too.
    call_account_self_time(thread, now);
    for (uint32_t index = thread->depth; index--;) {
        const struct call *call = &thread->tables->calls[index];
        if (call->role != PLAIN_CALL || call->is_node) call_remove(thread, index);
    }
    thread->node_count = 0;
    thread_ignore_while(thread, python_is_compiling);
}
