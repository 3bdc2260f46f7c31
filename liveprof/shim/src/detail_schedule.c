#include "detail_schedule.h"

#include "clock.h"

#define DETAILS_PER_SECOND 10000
#define EXACT_DETAILS_PER_SECOND 20000
#define MAX_WEIGHT 128

static uint32_t weight = 1;
static uint64_t stretch_start, stretch_end = NEVER;

void details_reset(void) {
    STORE(weight, 1);
    stretch_start = 0;
    stretch_end = NEVER;
}

void details_plan_tick(uint64_t calls, uint64_t span, bool is_exact) {
    uint64_t rate = is_exact ? EXACT_DETAILS_PER_SECOND : DETAILS_PER_SECOND;
    uint64_t fitting = calls / (rate * span / SECOND + 1) + 1;
    if (fitting == 1) {
        details_reset();
        return;
    }
    STORE(weight, fitting < MAX_WEIGHT ? (uint32_t)fitting : MAX_WEIGHT);
    uint64_t now = clock_monotonic(), length = TICK_INTERVAL / weight;
    // At a random place, so as not to fall in with the rhythm of the workload.
    stretch_start = now + (hash_pair(now, calls) >> 32) % (TICK_INTERVAL - length);
    stretch_end = stretch_start + length;
}

bool details_are_due(uint64_t now) {
    return now >= stretch_start && now < stretch_end;
}

uint64_t details_next_change(uint64_t now) {
    return now < stretch_start ? stretch_start : now < stretch_end ? stretch_end : NEVER;
}

uint32_t details_weight(void) {
    return LOAD(weight);
}
