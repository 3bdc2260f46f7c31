#include "record/spans.h"

#include "base/clock.h"
#include "record/capture.h"

uint16_t span_named(enum span_kind kind, const char *name) {
    struct op_tag tag = {kind, kind == REQUEST_SPAN ? SIMULATED_NPU : CPU};
    if (kind != USER_SPAN) return tagged_op(NAMED_BY_VIEWER, tag, name);
    return tagged_op(is_numbered(name) ? NUMBERED_SPAN_NAME : SPAN_NAME, tag, name);
}

void span_count(enum span_kind kind, const char *name, uint64_t duration) {
    if (threads_are_counting()) span_add(span_named(kind, name), duration, false);
}

void span_count_nested(const char *name, uint64_t duration) {
    struct thread *thread = thread_current();
    if (!thread) return;
    thread_count(thread, counter_key(COUNTER_NESTED, span_named(USER_SPAN, name), 0), 0, duration,
                 0);
}

void span_add(uint16_t id, uint64_t duration, bool is_nested) {
    struct thread *thread = thread_current();
    struct thread_buffer *buffer = thread ? thread_take_buffer(thread) : NULL;
    if (!buffer) return;
    // Spans may overlap freely and are on no thread's stack, so they have no caller and no self
    // time.
    thread_buffer_count_call(buffer, id, NO_NAME, 0, duration, 1);
    if (is_nested) thread_buffer_count_nested(buffer, id, duration);
    uint64_t now = clock_fast();
    capture_call(LOAD(thread->tid), id, clock_between(duration, now), now);
    thread_return_buffer(thread, buffer);
}
