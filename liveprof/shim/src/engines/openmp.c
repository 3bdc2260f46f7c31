#include "engines/openmp.h"

#include "base/clock.h"
#include "record/budget.h"

struct region {
    void (*body)(void *);
    void *data;
    const struct thread *leader;
    uint64_t leader_finished;
};

_Static_assert(sizeof(struct region) <= sizeof((struct hooked_call *)0)->scratch, "it lives there");

static void count(struct thread *thread, enum team_column column, uint64_t since) {
    uint64_t time = clock_between(since, clock_of_thread());
    thread_count(thread, counter_key(COUNTER_TEAM, thread->tid, 0), column, time,
                 2 * THREAD_CLOCK_COST);
}

// A worker spins between bodies, inside the runtime, so its work is what can be timed. The leader
// has other work too, but only spins between its own body and the region's end.
static void run_body(void *argument) {
    struct region *region = argument;
    struct thread *thread = thread_current();
    bool is_worker = thread && thread != region->leader;
    uint64_t start = is_worker ? clock_of_thread() : 0;
    if (thread) {
        STORE(thread->leader, LOAD(region->leader->tid));
        thread->is_in_region = true;
    }
    region->body(region->data);
    if (!thread) return;
    thread->is_in_region = false;
    if (is_worker) count(thread, COLUMN_WORKING, start);
    else region->leader_finished = clock_of_thread();
}

bool openmp_begin_region(struct thread *thread, struct hooked_call *call) {
    if (thread->is_in_region) return false;
    struct region *region = (void *)call->scratch;
    *region = (struct region){(void (*)(void *))call->arguments[0], (void *)call->arguments[1],
                              thread, NEVER};
    call->arguments[0] = (uintptr_t)run_body;
    call->arguments[1] = (uintptr_t)region;
    return true;
}

void openmp_end_region(struct thread *thread, const struct hooked_call *call) {
    count(thread, COLUMN_SPINNING, ((const struct region *)call->scratch)->leader_finished);
}
