#include "server/hooks.h"

#include <string.h>

#include "base/clock.h"
#include "base/fork_lock.h"
#include "engines/nvtx.h"
#include "engines/torch_callbacks.h"
#include "engines/torch_factories.h"
#include "gpu/cuda/cuda_thread.h"
#include "gpu/kernels.h"
#include "memory/allocator_hooks.h"
#include "python/python_api.h"
#include "python/python_lines.h"
#include "record/capture.h"

static struct lease active;
static uint64_t next_change = NEVER;
static bool is_frozen;

struct lease hooks_prepare(const struct plan *plan, struct plan_problems *problems) {
    *problems = (struct plan_problems){0};
    if (plan->has_python) python_use(&plan->python);
    if (LOAD(is_frozen) || python_is_finalizing()) return active;
    if (plan->has_callbacks) problems->callbacks = torch_callbacks_find(&plan->callbacks);
    if (plan->has_allocator) problems->allocator = allocator_hooks_find(&plan->allocator);
    if (plan->has_tensors) problems->tensors = torch_callbacks_allow_details(&plan->tensors);
    if (plan->has_tensors && !problems->tensors) torch_factories_find(&plan->callbacks);
    if (plan->has_lines) problems->lines = python_lines_enable(&plan->lines);
    if (*plan->cupti) cuda_use_cupti(plan->cupti);
    struct site_set wanted = {0};
    if (is_present(plan->functions)) problems->functions = sites_prepare(plan->functions, &wanted);
    return (struct lease){
        .sites = wanted,
        .is_exact = plan->is_exact,
        .is_unhurried = plan->is_unhurried,
        .budget = plan->budget,
        .counts_ranges = plan->counts_ranges,
        .watches_cuda = plan->watches_cuda,
        .times_kernels = *plan->cupti,
        .times_ops = plan->has_callbacks && !problems->callbacks,
        .hooks_allocator = plan->has_allocator && !problems->allocator,
        .reads_details = plan->has_tensors && !problems->tensors,
    };
}

void lease_add(struct lease *sum, const struct lease *part) {
    sum->is_exact |= part->is_exact;
    if (part->budget > sum->budget) sum->budget = part->budget;
    sum->counts_ranges |= part->counts_ranges;
    sum->watches_cuda |= part->watches_cuda;
    sum->times_kernels |= part->times_kernels;
    sum->times_ops |= part->times_ops;
    sum->hooks_allocator |= part->hooks_allocator;
    sum->reads_details |= part->reads_details;
    for (size_t i = 0; i < LENGTH(sum->sites.bits); i++) sum->sites.bits[i] |= part->sites.bits[i];
}

bool lease_exceeds(const struct lease *first, const struct lease *second) {
    struct lease sum = *second;
    lease_add(&sum, first);
    return sum.times_ops != second->times_ops || sum.reads_details != second->reads_details ||
           memcmp(&sum.sites, &second->sites, sizeof sum.sites);
}

bool lease_keeps_more_state(const struct lease *first, const struct lease *second) {
    return first->times_ops > second->times_ops ||
           first->hooks_allocator > second->hooks_allocator ||
           sites_count_memory(&first->sites, &second->sites);
}

bool lease_is_empty(struct lease lease) {
    return !lease.counts_ranges && !lease.hooks_allocator &&
           !lease_exceeds(&lease, &(struct lease){0});
}

bool hooks_count_memory(void) {
    return active.hooks_allocator || sites_count_memory(&active.sites, &(struct site_set){0});
}

// A kernel is tied to the op that launched it, and a capture lists every call.
static uint32_t budget_of(const struct lease *lease) {
    return lease->is_exact || lease->times_kernels || capture_is_on() ? 0 : lease->budget;
}

uint32_t hooks_budget(void) {
    return budget_of(&active);
}

void hooks_follow_schedule(void) {
    if (!hooks_budget()) sampling_stop();
    uint64_t now = clock_monotonic();
    struct sampling_due due = sampling_due(now);
    due.details &= active.reads_details;
    fork_lock();
    if (!is_frozen) torch_callbacks_set(active.times_ops, due);
    fork_unlock();
    next_change = sampling_follow(due, now);
}

struct plan_problems hooks_apply(struct lease wanted) {
    struct plan_problems problems = {0};
    if (lease_is_empty(wanted)) sampling_reset();
    fork_lock();
    if (!is_frozen) {
        // Before the allocator, so that no tensor is seen without its op.
        if (wanted.times_ops > active.times_ops)
            torch_callbacks_set(true, (struct sampling_due){.operators = true});
        if (wanted.hooks_allocator) problems.allocator = allocator_hooks_install();
        else allocator_hooks_remove();
        torch_factories_set(wanted.hooks_allocator && wanted.reads_details);
        nvtx_set(wanted.counts_ranges);
        kernels_set_counting(!lease_is_empty(wanted));
        problems.functions = sites_apply(&wanted.sites);
        active = wanted;
        if (problems.allocator) active.hooks_allocator = false;
    }
    fork_unlock();
    hooks_follow_schedule();
    cuda_set(wanted.watches_cuda && !LOAD(is_frozen), wanted.times_kernels);
    return problems;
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
    STORE(is_frozen, true);
    fork_unlock();
}

static void remove_all(void) {
    active = (struct lease){0};
    if (!is_frozen) torch_callbacks_set(false, (struct sampling_due){0});
    allocator_hooks_remove();
    torch_factories_set(false);
    nvtx_set(false);
    sites_apply(&active.sites);
}

void hooks_forget_after_fork(bool stay) {
    const struct sampling_due operators = {.operators = true};
    next_change = NEVER;
    threads_forget_after_fork();
    cuda_forget_after_fork();
    torch_callbacks_unlock_after_fork();
    sampling_reset();
    sampling_follow(operators, 0);
    if (!stay) remove_all();
    else if (!is_frozen) torch_callbacks_set(active.times_ops, operators);
}

void hooks_remove_inherited(void) {
    fork_lock();
    remove_all();
    fork_unlock();
}
