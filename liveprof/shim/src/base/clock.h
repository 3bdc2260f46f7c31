// The clocks that the shim uses. All count nanoseconds.
#pragma once

#include "base/common.h"

// Measures the CPU's cycle counter against the kernel's clock. Takes about 5 ms.
void clock_calibrate(void);

// CLOCK_MONOTONIC in nanoseconds: the time of batches and deadlines.
uint64_t clock_monotonic(void);

// A cheaper clock for hooks, also in nanoseconds. It has an origin of its own, so only the
// difference between two of its times means anything.
uint64_t clock_fast(void);

// The CPU time of the calling thread, and of the whole process. Each takes a system call.
uint64_t clock_of_thread(void);
uint64_t clock_of_process(void);

// Cores can disagree by a few cycles, and a negative difference must not wrap to centuries.
static inline uint64_t clock_between(uint64_t earlier, uint64_t later) {
    return later > earlier ? later - earlier : 0;
}

void clock_sleep(uint64_t nanoseconds);
