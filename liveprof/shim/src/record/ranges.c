#include "record/ranges.h"

#include "base/clock.h"
#include "record/calls.h"

static bool are_wanted;

void ranges_set(bool is_wanted) {
    STORE(are_wanted, is_wanted);
}

bool ranges_are_wanted(void) {
    return LOAD(are_wanted);
}

uint16_t range_named(const char *name) {
    return label_named(nvtx_engine, name && *name ? name : "(unnamed range)");
}

struct thread *range_thread(void) {
    return ranges_are_wanted() && threads_are_counting() ? thread_current() : NULL;
}

void range_push(struct thread *thread, const void *token, uint16_t op) {
    if (!call_begin(thread, token, (struct op){op, false})) thread->dropped_ranges++;
}

void range_pop(const void *token) {
    struct thread *thread = thread_current();
    if (thread && thread->dropped_ranges) thread->dropped_ranges--;
    else if (thread) call_end_here(thread, token, clock_fast());
}
