// Keeps the hooks in the target equal to the union of the subscribers' plans.
#pragma once

#include "engines/function_hooks.h"
#include "wire/plan.h"

// Why each part of a plan cannot be had; NULL where it can.
struct plan_problems {
    const char *callbacks, *allocator, *tensors, *lines, *functions;
};

// The parts of a plan that are ready to be turned on.
struct hook_set {
    bool is_exact, counts_ranges, times_ops, hooks_allocator, reads_details;
    bool watches_cuda, times_kernels;
    bool has_slow_ticks;  // Of one subscriber: every other tick would do.
    uint32_t budget;
    struct function_set functions;
};

// Finds all that the plan names. May wait for the dynamic loader.
struct hook_set hooks_prepare(const struct plan *plan, struct plan_problems *problems);

void hook_set_add(struct hook_set *sum, const struct hook_set *part);
// Whether the first has hooks that the second lacks: of any kind, or such that losing them would
// make what is known of calls in progress or live tensors false.
bool hook_set_exceeds(const struct hook_set *first, const struct hook_set *second);
bool hook_set_keeps_more_state(const struct hook_set *first, const struct hook_set *second);

// Only the allocator and the functions can have a problem now.
struct plan_problems hooks_apply(struct hook_set wanted);
bool hook_set_is_empty(struct hook_set hooks);

bool hooks_count_memory(void);
// Zero while every call must be seen.
uint32_t hooks_budget(void);
struct hook_set hooks_active(void);

// Mends the hooks. Call at each tick.
void hooks_maintain(void);
// Turns on and off those that are sampled. Call at the next change.
void hooks_follow_schedule(void);
uint64_t hooks_next_change(void);

// The engine's static objects are about to be destroyed, so we must never call it again.
void hooks_freeze(void);
// With the fork lock held, in the child. Hooks that stay count nothing, but notice the first op.
void hooks_forget_after_fork(bool stay);
// Takes off those that stayed.
void hooks_remove_inherited(void);
