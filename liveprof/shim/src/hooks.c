#include "hooks.h"

#include "allocator_hooks.h"
#include "clock.h"
#include "detail_schedule.h"
#include "fork_lock.h"
#include "python_lines.h"
#include "torch_callbacks.h"
#include "torch_factories.h"

static struct lease active;
static uint64_t next_change = NEVER;
static bool is_frozen;

struct lease hooks_prepare(const struct plan *plan, struct plan_problems *problems) {
    *problems = (struct plan_problems){0};
    if (plan->has_callbacks) problems->callbacks = torch_callbacks_find(&plan->callbacks);
    if (plan->has_allocator) problems->allocator = allocator_hooks_find(&plan->allocator);
    if (plan->has_tensors) problems->tensors = torch_callbacks_allow_details(&plan->tensors);
    if (plan->has_tensors && !problems->tensors) torch_factories_find(&plan->callbacks);
    if (plan->has_frames) problems->frames = python_lines_enable(&plan->frames);
    return (struct lease){
        .is_exact = plan->is_exact,
        .times_ops = plan->has_callbacks && !problems->callbacks,
        .counts_memory = plan->has_allocator && !problems->allocator,
        .reads_details = plan->has_tensors && !problems->tensors,
    };
}

const char *hooks_apply(struct lease wanted) {
    const char *problem = NULL;
    if (!wanted.reads_details) details_reset();
    uint64_t now = clock_monotonic();
    next_change = details_next_change(now);
    fork_lock();
    if (!is_frozen) {
        torch_callbacks_set(wanted.times_ops, wanted.reads_details && details_are_due(now));
        if (wanted.counts_memory) problem = allocator_hooks_install();
        else allocator_hooks_remove();
        torch_factories_set(wanted.counts_memory && wanted.reads_details);
        active = wanted;
        if (problem) active.counts_memory = false;
    }
    fork_unlock();
    return problem;
}

struct lease hooks_active(void) {
    return active;
}

uint64_t hooks_next_change(void) {
    return next_change;
}

void hooks_maintain(void) {
    // Also retakes a slot that the lazy binder, already on its way, wrote after we did.
    hooks_apply(active);
}

void hooks_freeze(void) {
    fork_lock();
    is_frozen = true;
    fork_unlock();
}

void hooks_prepare_for_fork(void) {
    if (!is_frozen) torch_callbacks_refresh_thread();
}

void hooks_go_inert(void) {
    active = (struct lease){0};
    next_change = NEVER;
    threads_set_epoch(0);
    threads_forget_after_fork();
    allocator_hooks_remove();
    torch_factories_set(false);
}
