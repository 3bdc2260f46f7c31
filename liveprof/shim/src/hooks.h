// Keeps the hooks in the target equal to the union of the subscribers' plans.
#pragma once

#include "plan.h"

// Why each part of a plan cannot be had; NULL where it can.
struct plan_problems {
    const char *callbacks, *allocator, *tensors, *frames;
};

// The parts of a plan that are ready to be turned on.
struct lease {
    bool is_exact, times_ops, counts_memory, reads_details;
};

// Finds all that the plan names. May wait for the dynamic loader.
struct lease hooks_prepare(const struct plan *plan, struct plan_problems *problems);

// Returns a problem with the allocator, or NULL.
const char *hooks_apply(struct lease wanted);
struct lease hooks_active(void);

// Mends the hooks, and follows the schedule of details. Call at each tick, and at the next change.
void hooks_maintain(void);
uint64_t hooks_next_change(void);

// The engine's static objects are about to be destroyed, so we must never call it again.
void hooks_freeze(void);
// With the fork lock held, on the thread that forks.
void hooks_prepare_for_fork(void);
// With the fork lock held, in the child. Takes no lock of the engine's.
void hooks_go_inert(void);
