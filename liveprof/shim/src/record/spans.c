#include "record/spans.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "record/capture.h"
#include "record/ops.h"
#include "server/launcher.h"

#define MAX_KIND 32

uint16_t span_named(const char *kind, const char *name) {
    char marks[MAX_KIND + 3];
    snprintf(marks, sizeof marks, "%c%.*s:", SPAN_MARK, MAX_KIND, kind);
    if (strcmp(kind, "span") != 0) return marked_op(NAMED_BY_VIEWER, marks, name);
    return marked_op(is_numbered(name) ? NUMBERED_SPAN_NAME : SPAN_NAME, marks, name);
}

static void count_nested(uint16_t id, uint64_t duration) {
    struct thread *thread = thread_current();
    if (thread) thread_count(thread, counter_key(COUNTER_NESTED, id, 0), 0, duration, 0);
}

void span_count(const char *kind, const char *name, uint64_t duration) {
    if (!launcher_is_counting()) return;
    if (strcmp(kind, NESTED_SPAN) == 0) count_nested(span_named("span", name), duration);
    else span_add(span_named(kind, name), duration, false);
}

void span_add(uint16_t id, uint64_t duration, bool is_nested) {
    struct thread *thread = thread_current();
    struct thread_buffer *buffer = thread ? thread_take_buffer(thread) : NULL;
    if (!buffer) return;
    // It is no thread's op, and spans may overlap freely, so it has no caller and no self time.
    thread_buffer_count_call(buffer, id, NO_NAME, 0, duration, 1);
    if (is_nested) thread_buffer_count_nested(buffer, id, duration);
    uint64_t now = clock_fast();
    capture_call(LOAD(thread->tid), id, clock_between(duration, now), now);
    thread_return_buffer(thread, buffer);
}
