// Estimates what we cost the target, and samples as much as keeps that under the budget.
#pragma once

#include "record/thread_buffer.h"

// With the engine's own part, in percent of the time that it takes to count one call's end. That is
// measured as it runs, since cache misses make all of it three times dearer in a model than in a
// loop. They are fitted to `tests/benchmarks/overhead.py`.
enum cost {
    TORCH_CALL_COST = 650,
    NATIVE_CALL_COST = 250,
    DETAIL_COST = 1000,
    TENSOR_COST = 350,
    SKIPPED_TENSOR_COST = 70,
    THREAD_CLOCK_COST = 500,
};

void budget_reset(void);
// With each thread's bank, at a tick.
void budget_add(const struct thread_buffer *buffer);
// From any thread of ours but the shim's own, which is counted anyway.
void budget_add_own_work(uint64_t time);
// Returns the time by which the target was held up. With no `budget`, every call is counted.
uint64_t budget_end_tick(uint64_t duration, uint32_t budget);
