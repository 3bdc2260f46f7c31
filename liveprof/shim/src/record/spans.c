#include "record/spans.h"

#include <string.h>

#include "base/clock.h"
#include "record/capture.h"
#include "record/counter_file.h"

#define SHORTEST_LISTED MILLISECOND  // A stack sample hardly ever falls into a shorter span.

uint16_t span_named(enum span_kind kind, const char *name) {
    struct op_tag tag = {kind, kind == REQUEST_SPAN ? SIMULATED_NPU : CPU};
    if (kind == ROUTE_SPAN) return tagged_op(SPAN_NAME, tag, name);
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

static void forget_open(struct thread *thread, uint32_t index) {
    uint64_t *spans = thread->tables->spans;
    uint32_t count = --thread->open_spans;
    memmove(spans + index, spans + index + 1, (count - index) * sizeof *spans);
    STORE(thread->status->span, count ? spans[count - 1] : 0);
}

void span_begin(uint16_t id) {
    struct thread *thread = thread_at_work();
    if (!thread) return;
    if (thread->open_spans == MAX_OPEN_SPANS) forget_open(thread, 0);
    uint64_t entry = status_entry(id, clock_fast());
    thread->tables->spans[thread->open_spans++] = entry;
    STORE(thread->status->span, entry);
}

// Spans of one name may overlap, so the one that has ended is told by its start.
static void close_nearest(struct thread *thread, uint16_t id, uint64_t start) {
    uint32_t nearest = 0;
    uint64_t least = NEVER;
    for (uint32_t index = 0; index < thread->open_spans; index++) {
        uint64_t entry = thread->tables->spans[index], begun = status_start(entry);
        uint64_t distance = begun > start ? begun - start : start - begun;
        if (status_op(entry) == id && distance <= least) nearest = index, least = distance;
    }
    if (least != NEVER) forget_open(thread, nearest);
}

static void list_ended(uint32_t tid, uint16_t id, uint64_t start, uint64_t duration) {
    uint64_t index = FETCH_ADD(counter_file->ended_span_count, 1);
    struct ended_span *ended = &counter_file->ended_spans[index % ENDED_SPANS];
    STORE(ended->entry, status_entry(id, start));
    STORE(ended->duration, duration);
    STORE(ended->tid, tid);
    RELEASE(ended->number, index + 1);
}

void span_list_idle_gap(uint32_t ordinal, uint64_t start, uint64_t duration) {
    list_ended(ordinal, NO_NAME, start, duration);
}

static void count_outcome(struct thread_buffer *buffer, uint16_t id, struct outcome outcome) {
    uint64_t *sums = counter_table_values(&buffer->counters, counter_key(COUNTER_OUTCOME, id, 0));
    if (!sums) return;
    sums[COLUMN_OUTCOMES]++;
    sums[COLUMN_EXCEPTIONS] += outcome.has_raised;
    sums[COLUMN_AWAITING] += outcome.awaiting;
}

static void add(uint16_t id, uint64_t duration, bool is_nested, const struct outcome *outcome) {
    struct thread *thread = thread_current();
    struct thread_buffer *buffer = thread ? thread_take_buffer(thread) : NULL;
    if (!buffer) return;
    // Spans may overlap freely and are on no thread's stack, so they have no caller and no self
    // time.
    thread_buffer_count_call(buffer, id, NO_NAME, 0, duration);
    if (is_nested) thread_buffer_count_nested(buffer, id, duration);
    if (outcome) count_outcome(buffer, id, *outcome);
    uint64_t now = clock_fast(), start = clock_between(duration, now);
    close_nearest(thread, id, start);
    if (duration >= SHORTEST_LISTED) list_ended(LOAD(thread->tid), id, start, duration);
    capture_call(LOAD(thread->tid), id, start, now);
    thread_return_buffer(thread, buffer);
}

void span_add(uint16_t id, uint64_t duration, bool is_nested) {
    add(id, duration, is_nested, NULL);
}

void span_add_call(uint16_t id, uint64_t duration, bool is_nested, struct outcome outcome) {
    if (is_nested) outcome.awaiting = 0;  // Like its time, that is in the outer call's.
    add(id, duration, is_nested, &outcome);
}
