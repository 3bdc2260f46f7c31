// Decides which calls are traced, which have their details read, and which tensors are followed.
//
// Each op has a quota for traces and one for details. A quota is a debt, kept as the time by which
// it will be paid off. With no debt every call is drawn, so an op that is rare, or a short burst,
// is seen whole. Each call that is drawn adds to the debt, and the odds halve with each step of it.
// `budget.h` sets the prices.
#pragma once

#include "record/threads.h"

#define MAX_OPS 32768
#define DETAIL_QUOTAS 4096
#define MAX_RARITY 24
#define DEBT_STEP_BITS 26  // 67 ms.
#define MAX_TENSOR_WEIGHT 255

extern struct sampling {
    // The nanoseconds of debt for each unit of cost. With a `trace_price` of 0, all is traced.
    uint32_t trace_price, detail_price;
    uint32_t tensor_weight;      // One small tensor in this many is followed.
    uint32_t arithmetic_weight;  // One matmul in this many has its shapes read.
    bool reads_arithmetic;       // Whether any does.
    bool has_skipped_tensors;    // In this epoch.
    bool reads_details;          // Whether PyTorch's inputs and outputs can be read.
} sampling;

extern uint64_t trace_quotas[MAX_OPS], detail_quotas[DETAIL_QUOTAS];

static inline bool sampling_is_off(void) {
    return !LOAD(sampling.trace_price);
}

// A call is drawn once in 2 to this power of times.
static inline unsigned quota_rarity(const uint64_t *quota, uint64_t now) {
    uint64_t due = LOAD(*quota), steps = due > now ? (due - now) >> DEBT_STEP_BITS : 0;
    return steps < MAX_RARITY ? (unsigned)steps : MAX_RARITY;
}

// The draw is random, because a fixed stride could match the rhythm of the workload.
static inline bool sampling_draw(struct thread *thread, unsigned rarity) {
    return thread_random(thread) <= UINT32_MAX >> rarity;
}

// Both take a cost in the units of `budget.h`.
void sampling_charge_trace(uint16_t op, uint64_t cost, uint64_t now, uint64_t duration);
void sampling_charge_details(uint16_t quota, uint64_t cost, uint64_t now, uint64_t duration);

// Cancels an op's debt, so that its next calls are traced.
void sampling_forgive(uint16_t op, uint64_t now);
// Cancels all debts. The first `op_count` ops may have any.
void sampling_forgive_all(uint32_t op_count);
