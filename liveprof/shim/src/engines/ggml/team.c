#include "engines/ggml/team.h"

#include "base/clock.h"
#include "record/budget.h"

#define POOL_BITS 6
// A thread's CPU clock takes a system call, and barriers are microseconds apart. So a shorter lap
// than this is taken to have been on a core throughout.
#define LONG_LAP (200 * MICROSECOND)
#define SETTLING_INTERVAL (2 * MILLISECOND)
// Some builds start new threads for each graph, and a row for each of those would fill the tables.
#define LEAST_AGE (2 * SECOND)

static uint32_t leaders[1 << POOL_BITS];  // By a hash of the thread pool's address.

// `TeamTimes` has a follower's work and a leader's waiting, and `is_counted` marks such a lap.
static void end_lap(struct thread *thread, bool is_counted) {
    struct ggml_state *state = &thread->tables->ggml;
    uint64_t now = clock_fast(), lap = clock_between(state->lap_start, now);
    state->lap_start = now;
    if (lap < LONG_LAP) {
        state->short_laps += lap;
        if (is_counted) state->counted += lap;
        if (LIKELY(state->short_laps < SETTLING_INTERVAL)) return;
    }
    uint64_t cpu_time = clock_of_thread();
    if (lap >= LONG_LAP && is_counted && state->cpu_time)
        state->counted += clock_between(state->cpu_time + state->short_laps, cpu_time);
    state->cpu_time = cpu_time;
    state->short_laps = 0;
    if (!LOAD(thread->leader)) return;
    thread_count(thread, counter_key(COUNTER_TEAM, thread->tid, 0),
                 state->leads ? COLUMN_SPINNING : COLUMN_WORKING, state->counted,
                 THREAD_CLOCK_COST);
    state->counted = 0;
}

bool ggml_join_team(struct thread *thread, const struct ggml_parameters *parameters) {
    struct ggml_state *state = &thread->tables->ggml;
    state->leads = parameters->thread_index == 0;
    state->is_in_team = parameters->thread_count > 1;
    if (!state->is_in_team) return state->leads;
    if (UNLIKELY(state->tid != thread->tid)) {
        state->tid = thread->tid;
        state->first_seen = state->lap_start = clock_fast();
        state->cpu_time = state->short_laps = state->counted = 0;
    }
    uint32_t *leader = &leaders[fib_hash((uintptr_t)parameters->pool) >> (64 - POOL_BITS)];
    if (state->leads && LOAD(*leader) != thread->tid) STORE(*leader, thread->tid);
    if (state->leads) STORE(thread->leader, thread->tid);
    else if (state->lap_start > state->first_seen + LEAST_AGE) STORE(thread->leader, LOAD(*leader));
    // A follower has been idle if the last barrier was that of another graph.
    if (!state->leads) end_lap(thread, false);
    return state->leads;
}

bool ggml_enter_barrier(struct thread *thread) {
    const struct ggml_state *state = &thread->tables->ggml;
    if (!state->is_in_team || state->tid != thread->tid) return false;
    end_lap(thread, !state->leads);
    return true;
}

void ggml_leave_barrier(struct thread *thread) {
    end_lap(thread, thread->tables->ggml.leads);
}
