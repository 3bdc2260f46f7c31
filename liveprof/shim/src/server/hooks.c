#include "server/hooks.h"

#include <string.h>

#include "base/fork_lock.h"
#include "engines/function_slots.h"
#include "engines/torch/api.h"
#include "engines/torch/entries.h"
#include "engines/torch/factories.h"
#include "engines/torch/op_hooks.h"
#include "gpu/cuda/cuda_thread.h"
#include "gpu/kernels.h"
#include "memory/allocator_hooks.h"
#include "python/python_api.h"
#include "python/python_lines.h"
#include "record/capture.h"
#include "record/ranges.h"

#define CAREFUL_TICKS 4
#define MAINTENANCE_TICKS 32

static struct hook_set active;
static uint32_t ticks_since_change;
static bool is_frozen;

struct hook_set hooks_prepare(const struct plan *plan, struct plan_problems *problems) {
    *problems = (struct plan_problems){0};
    if (plan->has_python) python_use(&plan->interpreter);
    if (LOAD(is_frozen) || python_is_finalizing()) return active;
    if (plan->has_callbacks) problems->callbacks = op_hooks_find(&plan->callbacks);
    if (plan->has_allocator) problems->allocator = allocator_hooks_find(&plan->allocator);
    if (plan->has_tensors) problems->tensors = op_hooks_allow_details(&plan->tensors);
    if (plan->has_tensors && !problems->tensors) torch_factories_find(&plan->callbacks);
    if (plan->has_lines) problems->lines = python_lines_enable(&plan->lines);
    if (*plan->cupti) cuda_use_cupti(plan->cupti);
    struct function_set wanted = {0};
    if (is_present(plan->functions))
        problems->functions = function_slots_prepare(plan->functions, &wanted);
    return (struct hook_set){
        .functions = wanted,
        .is_exact = plan->is_exact,
        .is_lossless = plan->is_lossless,
        .has_slow_ticks = plan->has_slow_ticks,
        .budget = plan->budget,
        .counts_ranges = plan->counts_ranges,
        .watches_cuda = plan->watches_cuda,
        .times_kernels = *plan->cupti,
        .times_ops = plan->has_callbacks && !problems->callbacks,
        .hooks_allocator = plan->has_allocator && !problems->allocator,
        .reads_details = plan->has_tensors && !problems->tensors,
    };
}

void hook_set_add(struct hook_set *sum, const struct hook_set *part) {
    // A subscriber that counts nothing has no say in how others' counts are made.
    if (!hook_set_is_empty(*part)) {
        sum->is_exact |= part->is_exact || !part->budget;
        if (part->budget > sum->budget) sum->budget = part->budget;
    }
    sum->counts_ranges |= part->counts_ranges;
    sum->watches_cuda |= part->watches_cuda;
    sum->times_kernels |= part->times_kernels;
    sum->times_ops |= part->times_ops;
    sum->hooks_allocator |= part->hooks_allocator;
    sum->reads_details |= part->reads_details;
    for (size_t i = 0; i < LENGTH(sum->functions.bits); i++)
        sum->functions.bits[i] |= part->functions.bits[i];
}

bool hook_set_exceeds(const struct hook_set *first, const struct hook_set *second) {
    for (size_t i = 0; i < LENGTH(first->functions.bits); i++)
        if (first->functions.bits[i] & ~second->functions.bits[i]) return true;
    return first->times_ops > second->times_ops || first->reads_details > second->reads_details;
}

bool hook_set_keeps_more_state(const struct hook_set *first, const struct hook_set *second) {
    return first->times_ops > second->times_ops ||
           first->hooks_allocator > second->hooks_allocator ||
           function_set_adds_allocator(&first->functions, &second->functions);
}

bool hook_set_is_empty(struct hook_set hooks) {
    return !hooks.counts_ranges && !hooks.hooks_allocator &&
           !hook_set_exceeds(&hooks, &(struct hook_set){0});
}

bool hooks_count_memory(void) {
    return active.hooks_allocator ||
           function_set_adds_allocator(&active.functions, &(struct function_set){0});
}

// Nothing is sampled while kernels are timed, since each needs the op that launched it. A capture
// needs every call too, and without the gate there is no way to skip one.
uint32_t hooks_budget(void) {
    bool lacks_gate = active.times_ops && op_hooks_gate_problem();
    return active.is_exact || active.times_kernels || capture_is_on() || lacks_gate ? 0
                                                                                    : active.budget;
}

void hooks_follow_budget(void) {
    budget_set(hooks_budget());
}

static struct plan_problems install(struct hook_set wanted) {
    struct plan_problems problems = {0};
    fork_lock();
    if (!is_frozen) {
        // Ops are hooked before the allocator, so that no tensor is seen without its op.
        op_hooks_set(wanted.times_ops, wanted.reads_details);
        if (wanted.times_ops) problems.gate = op_hooks_gate_problem();
        if (wanted.hooks_allocator) problems.allocator = allocator_hooks_install();
        else allocator_hooks_remove();
        torch_factories_set(wanted.hooks_allocator && wanted.reads_details);
        ranges_set_nvtx(wanted.counts_ranges);
        kernels_set_counting(!hook_set_is_empty(wanted));
        problems.functions = function_slots_apply(&wanted.functions);
        active = wanted;
        if (problems.allocator) active.hooks_allocator = false;
    }
    fork_unlock();
    return problems;
}

struct plan_problems hooks_apply(struct hook_set wanted) {
    struct plan_problems problems = install(wanted);
    ticks_since_change = 0;
    STORE(counter_file->counts_memory, hooks_count_memory());
    hooks_follow_budget();
    cuda_set(wanted.watches_cuda && !LOAD(is_frozen), wanted.times_kernels);
    return problems;
}

struct hook_set hooks_active(void) {
    return active;
}

void hooks_maintain(void) {
    // This retakes a slot if the lazy binder was already running and wrote it after we did. That
    // happens at once unless its thread is held up, and there are thousands of slots to check.
    if (++ticks_since_change <= CAREFUL_TICKS || ticks_since_change % MAINTENANCE_TICKS == 0 ||
        entries_have_new_names())
        install(active);
    hooks_follow_budget();
    cuda_set(active.watches_cuda && !LOAD(is_frozen), active.times_kernels);
}

void hooks_freeze(void) {
    fork_lock();
    STORE(is_frozen, true);
    fork_unlock();
}

static void remove_all(void) {
    active = (struct hook_set){0};
    if (!is_frozen) op_hooks_set(false, false);
    allocator_hooks_remove();
    torch_factories_set(false);
    ranges_set_nvtx(false);
    function_slots_apply(&active.functions);
}

void hooks_forget_after_fork(bool stay) {
    threads_forget_after_fork();
    cuda_forget_after_fork();
    torch_unlock_after_fork();
    if (!stay && !hook_set_is_empty(active)) remove_all();
}

void hooks_remove_inherited(void) {
    fork_lock();
    remove_all();
    fork_unlock();
}
