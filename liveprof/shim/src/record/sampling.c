#include "record/sampling.h"

#include "base/clock.h"
#include "record/threads.h"

// Each change makes every thread take a lock of torch's, so there are only a few a second.
#define PERIOD (250 * MILLISECOND)

struct sampling sampling = {NEVER, 1, 1, true};

static struct period {
    uint32_t weight;
    bool is_waiting;  // The period's window has not opened yet.
    uint64_t opens, closes, ends;
    uint64_t details_start, details_end;
} period = {.weight = 1, .closes = NEVER, .ends = NEVER, .details_end = NEVER};

static uint32_t next_weight = 1, next_detail_weight = 1;
static uint64_t gaps, gaps_counted_until;

// Windows are placed at random, because a fixed pattern could match the rhythm of the workload.
static uint64_t random_below(uint64_t limit) {
    return (hash_pair(clock_fast(), limit) >> 32) * limit >> 32;
}

static void count_gaps(uint64_t now) {
    uint64_t elapsed = clock_between(gaps_counted_until, now);
    gaps += elapsed - elapsed / period.weight;
    gaps_counted_until = now;
}

uint64_t sampling_take_gaps(uint64_t now) {
    count_gaps(now);
    return EXCHANGE(gaps, 0);
}

void sampling_reset(void) {
    count_gaps(clock_monotonic());
    period = (struct period){.weight = 1, .closes = NEVER, .ends = NEVER, .details_end = NEVER};
    next_weight = next_detail_weight = 1;
    STORE(sampling.weight, 1);
    STORE(sampling.detail_weight, 1);
    RELEASE(sampling.window_end, NEVER);
}

void sampling_stop(void) {
    if (period.weight > 1 || next_weight > 1) sampling_reset();
}

void sampling_set_weights(uint32_t weight, uint32_t detail_weight) {
    if (weight == 1 && detail_weight == 1) {
        sampling_reset();
        return;
    }
    next_weight = weight;
    next_detail_weight = detail_weight;
    if (period.ends == NEVER) period.closes = period.ends = clock_monotonic();
}

static void begin_period(uint64_t now) {
    count_gaps(now);
    // Waking late must not stretch the periods, or every figure would be low.
    uint64_t start = now - period.ends < PERIOD ? period.ends : now;
    if (next_weight > 1 && period.weight == 1) RELEASE(sampling.window_end, clock_fast());
    period.weight = next_weight;
    period.is_waiting = true;
    period.opens = start + random_below(period.weight) * (PERIOD / period.weight);
    period.ends = start + PERIOD;
}

// This is called once the hooks are on, so the window has its full length however late we are.
static void open_window(void) {
    uint64_t now = clock_monotonic(), length = PERIOD / period.weight;
    uint64_t detailed = length / next_detail_weight;
    period.is_waiting = false;
    period.closes = period.weight == 1 ? period.ends : now + length;
    period.details_start = now + random_below(length - detailed);
    period.details_end = period.details_start + detailed;
    STORE(sampling.weight, period.weight);
    STORE(sampling.detail_weight, next_detail_weight);
    RELEASE(sampling.window_end, period.weight == 1 ? NEVER : clock_fast() + length);
}

// Whether a thread is in a range but in no operator. The hooks then stay on, because the next
// operator's time would otherwise count as the range's self time.
static bool is_timing_a_range(void) {
    for (uint32_t index = 0; index < threads_count(); index++) {
        const struct thread *thread = threads_get(index);
        uint32_t depth = thread && LOAD(thread->self_weight) ? ACQUIRE(thread->depth) : 0;
        if (depth && !LOAD(thread->calls[depth - 1].is_operator)) return true;
    }
    return false;
}

struct sampling_due sampling_due(uint64_t now) {
    if (!period.is_waiting && now >= period.ends && now >= period.closes) begin_period(now);
    bool is_open = period.is_waiting ? now >= period.opens : now < period.closes;
    bool may_linger = LOAD(sampling.times_operators) && now - period.closes < PERIOD;
    return (struct sampling_due){
        .operators = is_open || (may_linger && is_timing_a_range()),
        .details = is_open && now >= period.details_start && now < period.details_end,
    };
}

uint64_t sampling_follow(struct sampling_due due, uint64_t now) {
    STORE(sampling.times_operators, due.operators);
    if (period.is_waiting && now >= period.opens) open_window();
    bool is_lingering = due.operators && now >= period.closes;
    const uint64_t changes[] = {
        period.opens,         period.closes,      period.ends,
        period.details_start, period.details_end, is_lingering ? 2 * now - period.closes + 1 : 0,
    };
    uint64_t next = NEVER;
    for (size_t i = 0; i < LENGTH(changes); i++)
        if (changes[i] > now && changes[i] < next) next = changes[i];
    return next;
}
