#include "hooks.h"

#include "allocator_hooks.h"
#include "calls.h"
#include "fork_lock.h"
#include "python_lines.h"
#include "torch_callbacks.h"
#include "torch_factories.h"

// A detailed call costs about a microsecond more than a plain one.
#define DETAILS_PER_SECOND 5000
#define EXACT_DETAILS_PER_SECOND 10000
#define MAX_DETAIL_PERIOD 4096
// Every change makes each of the target's threads take torch's lock, so they are kept rare.
#define TICKS_BEFORE_MORE_DETAIL 4

static struct lease active;
static uint32_t detail_period = 1;
static unsigned quiet_ticks;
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
    if (!wanted.reads_details) detail_period = 1;
    fork_lock();
    if (!is_frozen) {
        torch_callbacks_set(wanted.times_ops, wanted.reads_details ? detail_period : 0);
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

static void fit_detail_period(uint64_t calls, uint64_t span) {
    uint64_t rate = active.is_exact ? EXACT_DETAILS_PER_SECOND : DETAILS_PER_SECOND;
    uint64_t affordable = rate * span / SECOND + 1;
    uint32_t fitting = 1;
    while (fitting < MAX_DETAIL_PERIOD && calls / fitting > affordable) fitting *= 2;

    quiet_ticks = 2 * fitting < detail_period ? quiet_ticks + 1 : 0;
    if (fitting > detail_period || quiet_ticks == TICKS_BEFORE_MORE_DETAIL) {
        detail_period = fitting;
        quiet_ticks = 0;
    }
}

void hooks_maintain(uint64_t calls, uint64_t span) {
    fit_detail_period(calls, span);
    // Also retakes a slot that the lazy binder, already on its way, wrote after we did.
    hooks_apply(active);
}

void hooks_freeze(void) {
    fork_lock();
    is_frozen = true;
    fork_unlock();
}

void hooks_go_inert(void) {
    is_frozen = true;
    threads_set_epoch(0);
    allocator_hooks_remove();
    torch_factories_set(false);
}
