// Decides when operators are timed, and when torch gathers their inputs and outputs for us.
//
// Every call costs time in PyTorch while any callback is on, and picking single calls would break
// self time. So each period is cut into `weight` windows, and the hooks are on in one of them,
// chosen at random. A call that begins in that window counts `weight` times. Details, which are
// inputs and outputs, are gathered in one part of the window.
#pragma once

#include "base/common.h"

#define MAX_WEIGHT 64

// Hooks read this.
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

// The rest is for the server thread, and uses clock_monotonic().

// Goes back to timing every operator, at once.
void sampling_stop(void);
// Does the same, and also gathers the details of every call again.
void sampling_reset(void);
// The weights apply from the next period on.
void sampling_set_weights(uint32_t weight, uint32_t detail_weight);

struct sampling_due {
    bool operators, details;
};

// sampling_due() says what to hook now. Once that is done, sampling_follow() returns the time at
// which to ask again.
struct sampling_due sampling_due(uint64_t now);
uint64_t sampling_follow(struct sampling_due due, uint64_t now);

// Returns the time that has passed outside windows since the last call.
uint64_t sampling_take_gaps(uint64_t now);
