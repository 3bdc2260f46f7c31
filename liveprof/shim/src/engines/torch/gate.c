#include "engines/torch/gate.h"

#include <string.h>

#include "arch/cpu.h"
#include "base/clock.h"
#include "base/fork_lock.h"
#include "engines/torch/arithmetic.h"
#include "engines/torch/callbacks.h"
#include "engines/torch/entries.h"
#include "patch/imports.h"
#include "patch/libraries.h"
#include "patch/slots.h"
#include "record/calls.h"
#include "record/sampling.h"

#define INLINE_CALLBACKS 4
#define MAX_LIBRARIES 4096
#define POISON 0xa5

// This mirrors at::StepCallbacks, which has_known_layout() checks.
struct step_callbacks {
    struct callback *callbacks;
    uint32_t count, capacity;
    struct callback inline_callbacks[INLINE_CALLBACKS];
    uint64_t thread_id;
    uint8_t scope;
    bool needs_inputs, needs_outputs, needs_ids;
};

// An optional one has its flag after it. Up to PyTorch 2.1, which had its own type, that came
// first.
#define OPTIONAL_SIZE (sizeof(struct step_callbacks) + sizeof(void *))
static struct optional_layout {
    size_t value, flag;
} optional;

// Both functions return an object: see `arch/cpu.h`.
typedef void **(*getter)(void **result, uint8_t scope);

enum verdict { SKIP, TIME, TIME_WITH_DETAILS, ONLY_DETAILS };

static struct redirection getting_active, getting, constructing;

static void sign(struct call *root, const void *site) {
    root->signature = (uint32_t)(fib_hash(root->signature ^ (uintptr_t)site) >> 32) | 1;
}

// The op is not known yet, so the place of the call has the quota.
static enum verdict judge_outermost(struct thread *thread, const void *site) {
    if (!ACQUIRE(sampling.reads_details)) return TIME;
    uint16_t quota = (uint16_t)((fib_hash((uintptr_t)site) >> 32) % DETAIL_QUOTAS);
    unsigned rarity = quota_rarity(&detail_quotas[quota], clock_fast());
    if (!sampling_draw(thread, rarity)) return TIME;
    thread->drawn_quota = quota;
    thread->drawn_rarity = (uint8_t)rarity;
    return TIME_WITH_DETAILS;
}

static enum verdict judge(enum scope scope, const void *site) {
    struct thread *thread = thread_at_work();
    if (!thread || thread->is_skipping_call) return SKIP;
    thread->announced_from = site;
    if (scope == LABEL_SCOPE) return TIME;
    struct call *call = call_innermost(thread), *root = call ? call_root(thread, call) : NULL;
    if (!root) return judge_outermost(thread, site);
    if (root->awaits_dispatch) {
        root->awaits_dispatch = false;
        arithmetic_note_site(site, root->op);
        return root->is_detailed ? ONLY_DETAILS : SKIP;
    }
    sign(root, site);
    return !root->is_traced ? SKIP : root->is_detailed ? TIME_WITH_DETAILS : TIME;
}

static void add(struct step_callbacks *step, struct callback callback, bool needs_values) {
    if (step->count >= step->capacity) return count_drop();
    step->callbacks[step->count++] = callback;
    if (needs_values) step->needs_inputs = step->needs_outputs = true;
}

static void add_ours(struct step_callbacks *step, enum scope scope, enum verdict verdict) {
    if (verdict == ONLY_DETAILS) add(step, callback_for_details(), true);
    else if (verdict != SKIP) add(step, callback_for(scope, verdict != TIME), verdict != TIME);
}

NOT_INLINED static void **get_active_slowly(void **result, uint8_t scope, const void *site) {
    CXX_CALL((getter)redirection_original(&getting_active), result, scope);
    enum verdict verdict = judge(scope, site);
    struct thread *thread = scope == FUNCTION_SCOPE ? thread_at_work() : NULL;
    bool reads_shapes = thread && arithmetic_draw(thread, site);
    if (verdict == SKIP && !reads_shapes) return result;
    struct step_callbacks *step = (void *)((char *)result + optional.value);
    bool *has_value = (bool *)result + optional.flag;
    if (!*has_value) {
        *step = (struct step_callbacks){step->inline_callbacks, .capacity = INLINE_CALLBACKS,
                                        .scope = scope};
        *has_value = true;
    }
    add_ours(step, scope, verdict);
    if (reads_shapes) add(step, arithmetic_callback(), true);
    return result;
}

// Nearly all calls are in an untraced root, and this does for those what judge() would.
HOT static void **get_active(void **result, uint8_t scope) {
    const void *site = __builtin_return_address(0);
    struct thread *thread = thread_if_recent();
    struct call *root = thread && thread->depth ? &thread->tables->calls[thread->depth - 1] : NULL;
    if (UNLIKELY(!root || root->role != ROOT_CALL || root->is_traced || scope == LABEL_SCOPE ||
                 arithmetic_may_be_at(site)))
        return get_active_slowly(result, scope, site);
    uint32_t signature = root->signature;
    sign(root, site);
    root->signature = root->awaits_dispatch ? signature : root->signature;
    root->awaits_dispatch = false;
    return CXX_CALL((getter)redirection_original(&getting_active), result, scope);
}

static void **get(void **result, uint8_t scope) {
    CXX_CALL((getter)redirection_original(&getting), result, scope);
    enum verdict verdict = judge(scope, __builtin_return_address(0));
    add_ours((void *)result, scope, verdict);
    return result;
}

DEFINE_CXX_ENTRY(get_active)
DEFINE_CXX_ENTRY(get)

// The engine announces each node with a RecordFunction whose name is slow to build. The node's
// entry counts that call instead, unless the count must equal PyTorch's own even for a node that
// is skipped, whose name only that RecordFunction tells.
static void construct(RecordFunction *function, uint8_t scope) {
    void (*original)(RecordFunction *, uint8_t) = redirection_original(&constructing);
    bool is_node = entries_follow_node_from(__builtin_return_address(0)) && !sampling_is_off();
    struct thread *thread = is_node ? thread_at_work() : NULL;
    if (thread) thread->is_before_node = thread->is_skipping_call = true;
    original(function, scope);
    if (thread) thread->is_skipping_call = false;
}

static bool holds(const struct step_callbacks *step, struct callback expected) {
    if (step->callbacks != step->inline_callbacks || step->capacity != INLINE_CALLBACKS ||
        step->count - 1 >= INLINE_CALLBACKS || step->scope != MOBILE_SCOPE ||
        *(const uint8_t *)&step->needs_inputs != 1)
        return false;
    for (uint32_t i = 0; i < step->count; i++)
        if (!memcmp(&step->callbacks[i], &expected, sizeof expected)) return true;
    return false;
}

// Registers a callback in a scope that servers never use, and looks for it in both answers.
static bool has_known_layout(void) {
    _Alignas(void *) uint8_t active[4 * OPTIONAL_SIZE], plain[4 * OPTIONAL_SIZE];
    memset(active, POISON, sizeof active);
    struct callback callback = callback_for(FUNCTION_SCOPE, false);
    fork_lock();
    uint64_t handle = torch_add_callback(callback, 1u << MOBILE_SCOPE, true);
    fork_unlock();
    CXX_CALL((getter)getting_active.original, (void **)active, MOBILE_SCOPE);
    CXX_CALL((getter)getting.original, (void **)plain, MOBILE_SCOPE);
    fork_lock();
    torch_remove_callback(handle);
    fork_unlock();

    for (size_t i = OPTIONAL_SIZE; i < sizeof active; i++)
        if (active[i] != POISON) return false;
    optional = holds((const void *)active, callback)
                   ? (struct optional_layout){.flag = sizeof(struct step_callbacks)}
                   : (struct optional_layout){.value = sizeof(void *)};
    return active[optional.flag] == 1 && holds((const void *)(active + optional.value), callback) &&
           holds((const void *)plain, callback);
}

// A library that is built with PyTorch's headers has its own copies of the dispatcher's code.
static void find_callers(const struct callback_plan *plan) {
    static uintptr_t seen[MAX_LIBRARIES];
    static uint32_t seen_count;
    struct cursor item;
    for (uint32_t left = unpack_array(plan->libraries, UINT32_MAX, &item); left; left--) {
        uintptr_t start = unpack_uint(unpack_next(&item), UINT64_MAX);
        uint32_t index = 0;
        while (index < seen_count && seen[index] != start) index++;
        struct library library;
        if (index < seen_count || index == MAX_LIBRARIES || !library_open(&library, start))
            continue;
        seen[seen_count++] = start;
        if (library_needs(library.handle, plan->library))
            redirection_extend(&getting_active, library.handle, plan->get_active);
        library_close(&library);
    }
}

static const char *find_in_engine(const struct callback_plan *plan) {
    getting_active.hook = (void *)CXX_ENTRY(get_active);
    getting.hook = (void *)CXX_ENTRY(get);
    constructing.hook = (void *)construct;
    if (redirection_find(&getting_active, torch.library, plan->get_active) ||
        redirection_find(&getting, torch.library, plan->get_callbacks))
        return "this build of the engine calls its own functions directly";
    if (!has_known_layout()) return "this version of the engine keeps its callbacks in another way";
    // Without this, nodes are left to the callbacks.
    redirection_find(&constructing, torch.library, plan->construct);
    return NULL;
}

const char *gate_find(const struct callback_plan *plan) {
    static bool has_looked;
    static const char *problem;
    if (!EXCHANGE(has_looked, true)) problem = find_in_engine(plan);
    if (!problem) find_callers(plan);
    return problem;
}

bool gate_set(bool is_wanted) {
    if (is_wanted && redirection_apply(&getting) && redirection_apply(&getting_active) &&
        redirection_apply(&constructing))
        return true;
    redirection_undo(&constructing);
    redirection_undo(&getting_active);
    redirection_undo(&getting);
    return !is_wanted;
}
