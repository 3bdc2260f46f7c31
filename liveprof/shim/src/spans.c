#include "spans.h"

#include <stdio.h>

#include "capture.h"
#include "clock.h"
#include "launcher.h"
#include "ops.h"

uint16_t span_named(const char *kind, const char *name) {
    char marked[MAX_NAME_LENGTH];
    snprintf(marked, sizeof marked, "%c%s:%s", SPAN_MARK, kind, name);
    return range_named(marked);
}

void span_count(const char *kind, const char *name, uint64_t duration) {
    if (launcher_is_counting()) span_add(span_named(kind, name), duration);
}

void span_add(uint16_t id, uint64_t duration) {
    struct thread *thread = thread_current();
    struct bank *bank = thread ? thread_take_bank(thread) : NULL;
    if (!bank) return;
    // It is no thread's op, and spans may overlap freely, so it has no caller and no self time.
    if (id == NO_NAME) {
        count_drop();
    } else {
        bank_count_call(bank, id, NO_NAME, 0, duration, 1);
        uint64_t now = clock_fast();
        capture_call(LOAD(thread->tid), id, clock_between(duration, now), now);
    }
    thread_return_bank(thread, bank);
}
