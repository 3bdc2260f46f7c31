// Estimates what we cost the target, and sets the sampling weights that keep that under the budget.
#pragma once

#include "record/thread_buffer.h"

// What each kind of hook costs, including the engine's work to call it. The unit is 1% of the time
// that it takes to count one call's end. That time is measured at run time, because cache misses
// make it 3 times longer in a real model than in a loop. The values are fitted to
// `tests/benchmarks/overhead.py`.
enum cost {
    TORCH_CALL_COST = 650,
    NATIVE_CALL_COST = 250,
    DETAIL_COST = 1000,
    TENSOR_COST = 350,
    SKIPPED_TENSOR_COST = 70,
    THREAD_CLOCK_COST = 500,
};

void budget_reset(void);
// Call this at a tick, with each thread's buffer.
void budget_add(const struct thread_buffer *buffer);
// Adds the CPU time of one of our other threads. The server thread's is counted already.
void budget_add_own_work(uint64_t time);
// Returns how long the target was held up in this tick. With a `budget` of 0, nothing is sampled.
uint64_t budget_end_tick(uint64_t duration, uint32_t budget);
