#include "record/budget.h"

#include "base/clock.h"
#include "record/sampling.h"
#include "wire/plan.h"

// These are shares of the budget. The rest covers what cannot be sampled, and the estimate's error.
#define ALL_CALLS_SHARE 0.7  // Exact counts are worth a larger share.
#define CALLS_SHARE 0.35
#define DETAILS_SHARE 0.1
#define EXACT_DETAILS_COST 0.009  // With no budget, details get this share of all time.
#define MIN_TIMINGS 8

static struct overhead tick;
static uint64_t busiest_thread;
static uint64_t own_work, own_clock, process_clock;
static double nanoseconds_per_unit = 0.5;
static double full_cost;  // The cost of counting everything, as a share of the target's time.

void budget_reset(void) {
    tick = (struct overhead){0};
    busiest_thread = 0;
    full_cost = 0;
    STORE(own_work, 0);
    own_clock = clock_of_thread();
    process_clock = clock_of_process();
    sampling_reset();
}

void budget_add(const struct thread_buffer *buffer) {
    tick.calls += buffer->overhead.calls;
    tick.cost += buffer->overhead.cost;
    tick.full_cost += buffer->overhead.full_cost;
    tick.timings += buffer->overhead.timings;
    tick.timed += buffer->overhead.timed;
    if (buffer->overhead.cost > busiest_thread) busiest_thread = buffer->overhead.cost;
}

void budget_add_own_work(uint64_t time) {
    FETCH_ADD(own_work, time);
}

static uint64_t time_since(uint64_t *last, uint64_t now) {
    return clock_between(EXCHANGE(*last, now), now);
}

// Returns how many threads are held up at the same time. Delays of threads that run in parallel
// overlap, but those of threads that take turns at the GIL add up.
static double parallelism(uint64_t duration) {
    double cores = (double)time_since(&process_clock, clock_of_process()) / (double)duration;
    double threads = (double)tick.cost / (double)(busiest_thread ?: 1);
    double least = cores < threads ? cores : threads;
    return least > 1 ? least : 1;
}

static uint32_t weight_for(double cost, double allowed) {
    return cost < allowed * (MAX_WEIGHT - 1) ? (uint32_t)(cost / allowed) + 1 : MAX_WEIGHT;
}

// `time` is the length of the tick, in the units of `enum cost`.
static void choose_weights(double time, double allowed) {
    // The estimate rises at once but only halves in each tick, since a window may have missed a
    // burst.
    double latest = (double)tick.full_cost / time;
    full_cost = latest > full_cost / 2 ? latest : full_cost / 2;
    bool fits = !allowed || full_cost <= allowed * ALL_CALLS_SHARE;
    uint32_t weight = fits ? 1 : weight_for(full_cost, allowed * CALLS_SHARE);
    double details = (double)tick.calls * DETAIL_COST / time / weight;
    sampling_set_weights(
        weight, weight_for(details, allowed ? allowed * DETAILS_SHARE : EXACT_DETAILS_COST));
}

uint64_t budget_end_tick(uint64_t duration, uint32_t budget) {
    if (tick.timings >= MIN_TIMINGS) nanoseconds_per_unit = tick.timed / 100.0 / tick.timings;
    double scale = nanoseconds_per_unit / parallelism(duration ?: 1);
    // A tick that came early is too short to show the rate of calls.
    if (duration >= TICK_INTERVAL / 8)
        choose_weights((double)duration / scale, (double)budget / WHOLE_BUDGET);
    uint64_t cost = (uint64_t)((double)tick.cost * scale) + EXCHANGE(own_work, 0) +
                    time_since(&own_clock, clock_of_thread());
    tick = (struct overhead){0};
    busiest_thread = 0;
    return duration ? cost : 0;
}
