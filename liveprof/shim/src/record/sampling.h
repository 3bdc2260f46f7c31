// Decides when operators are timed, and when torch gathers their inputs and outputs for us.
//
// Torch charges for every call while any callback is on, and picking single calls would break self
// time. So each period is cut into `weight` windows, of which one, chosen at random, has the hooks
// on. What begins in it counts `weight` times. Details take one stretch of that window.
#pragma once

#include "base/common.h"

#define MAX_WEIGHT 64

// For hooks.
extern struct sampling {
    _Alignas(64) uint64_t window_end;  // By clock_fast().
    uint32_t weight;
    uint32_t detail_weight;
    bool times_operators;
} sampling;

// How many times to count what begins now.
static inline uint32_t sampling_weight_at(uint64_t now) {
    return LIKELY(now < ACQUIRE(sampling.window_end)) ? LOAD(sampling.weight) : 0;
}

// The rest is for the shim's thread, and goes by clock_monotonic().

// Stops sampling operators, at once.
void sampling_stop(void);
// Also details every call again.
void sampling_reset(void);
// From the next period on.
void sampling_set_weights(uint32_t weight, uint32_t detail_weight);

struct sampling_due {
    bool operators, details;
};

// What to hook now. Once that is done, `sampling_follow` returns when to ask again.
struct sampling_due sampling_due(uint64_t now);
uint64_t sampling_follow(struct sampling_due due, uint64_t now);

// The time outside windows, since this was last asked.
uint64_t sampling_take_gaps(uint64_t now);
