// Estimates what we cost the target, and sets the prices that keep the sampled part in the budget.
#pragma once

#include "record/buffers/thread_buffer.h"

// One hook in 2 to this power times a part of itself.
#define TIMED_HOOK_BITS 7

// What each kind of hook costs, including the engine's work to call it. The unit is about 1% of the
// time that it takes to count one call's end, which is measured at run time. The values are fitted
// to `tests/benchmarks/overhead.py`.
enum cost {
    WRAPPED_CALL_COST = 400,
    NATIVE_CALL_COST = 300,
    CALLBACK_COST = 900,
    COLD_CALLBACK_COST = 2500,  // In a root that is seldom traced, nothing is in the caches.
    OPAQUE_CALL_COST = 1000,
    DETAIL_COST = 8000,
    ARITHMETIC_COST = 3000,
    TENSOR_COST = 700,
    SKIPPED_TENSOR_COST = 80,
    THREAD_CLOCK_COST = 500,
};

// Call this at the start of an epoch.
void budget_reset(void);
// The budget is in millionths of the target's time. With 0, only details are sampled.
void budget_set(uint32_t budget);
// Call this at a tick, with each thread's buffer.
void budget_add(const struct thread_buffer *buffer);
// Adds the CPU time of one of our other threads. The server thread's is counted already.
void budget_add_own_work(uint64_t time);
// Returns how long the target was held up in this tick.
uint64_t budget_end_tick(uint64_t duration);
