// Keeps the hooks in the target equal to the union of the subscribers' plans.
#pragma once

#include "engines/hooks/function_hooks.h"
#include "wire/plan.h"

// Why each part of a plan cannot be hooked. Each is NULL if that part works.
struct plan_problems {
    const char *callbacks, *allocator, *tensors, *lines, *functions, *gate;
};

// The parts of a plan that are ready to be turned on.
struct hook_set {
    bool is_exact, counts_ranges, times_ops, hooks_allocator, reads_details;
    bool watches_cuda, times_kernels;
    bool has_slow_ticks;  // This subscriber needs only 1 tick a second.
    bool is_lossless;     // A simulator is to wait for this subscriber.
    uint32_t budget;
    struct function_set functions;
};

// Finds all that the plan names. May wait for the dynamic loader.
struct hook_set hooks_prepare(const struct plan *plan, struct plan_problems *problems);

void hook_set_add(struct hook_set *sum, const struct hook_set *part);
// Whether `first` has any hook that `second` lacks.
bool hook_set_exceeds(const struct hook_set *first, const struct hook_set *second);
// Whether `first` has a hook that `second` lacks, and without which the calls in progress or the
// live tensors would become wrong.
bool hook_set_keeps_more_state(const struct hook_set *first, const struct hook_set *second);

// Turns hooks on and off to match `wanted`. Only the allocator and the functions can fail here.
struct plan_problems hooks_apply(struct hook_set wanted);
bool hook_set_is_empty(struct hook_set hooks);

bool hooks_count_memory(void);
// Returns 0 while every call must be seen.
uint32_t hooks_budget(void);
struct hook_set hooks_active(void);

// Puts back any hook that was overwritten. Call it at each tick.
void hooks_maintain(void);
// Call this when a capture has begun.
void hooks_follow_budget(void);

// The engine's static objects are about to be destroyed, so we must never call it again.
void hooks_freeze(void);
// Call this in the child, with the fork lock held. Hooks that stay count nothing, but notice the
// first op.
void hooks_forget_after_fork(bool stay);
// Takes off the hooks that stayed on in a forked child.
void hooks_remove_inherited(void);
