#include "record/calls.h"

#include "base/clock.h"
#include "record/capture.h"
#include "record/details.h"
#include "record/sampling.h"

#define LONGEST_HOOK (2 * MICROSECOND)  // A longer one was interrupted.
#define COST_STEP 10                    // The unit of a call's `cost`.
#define ROOT_TRACE_COST 100             // What a traced root is charged besides its nested calls.

static void set_depth(struct thread *thread, uint32_t depth) {
    RELEASE(thread->depth, depth);
    status_set_depth(thread->status, depth);
}

COLD struct call *call_skip_ended(struct thread *thread) {
    for (uint32_t depth = thread->depth; depth; set_depth(thread, --depth))
        if (LOAD(thread->tables->calls[depth - 1].token)) return &thread->tables->calls[depth - 1];
    return NULL;
}

// Each moment goes to whichever call is innermost, so self times add up however calls overlap.
static void account_self_time(struct thread *thread, struct call *innermost, uint64_t now) {
    if (innermost)
        STORE(innermost->self, innermost->self + clock_between(thread->last_switch, now));
    thread->last_switch = now;
}

void call_account_self_time(struct thread *thread, uint64_t now) {
    account_self_time(thread, call_innermost(thread), now);
}

// Returns the entry above the innermost, or NULL if there is none.
static INLINED struct call *next_entry(struct thread *thread) {
    if (LIKELY(thread->depth < MAX_DEPTH)) return &thread->tables->calls[thread->depth];
    count_drop();
    return NULL;
}

static INLINED void publish(struct thread *thread, uint16_t op, uint64_t start) {
    uint32_t depth = thread->depth;
    RELEASE(thread->depth, depth + 1);
    status_push(thread->status, depth, op, start);
}

bool call_push(struct thread *thread, struct call *call) {
    struct call *entry = next_entry(thread);
    if (!entry) return false;
    call_move(entry, call);
    publish(thread, call->op, call->start);
    return true;
}

INLINED struct call *call_begin(struct thread *thread, const void *token, struct op op,
                                enum cost cost) {
    struct call *parent = call_innermost(thread), *call = next_entry(thread);
    if (UNLIKELY(!call)) return NULL;
    uint64_t now = clock_fast();
    account_self_time(thread, parent, now);
    // This is written in place. Copying a call that was just built would stall on its stores.
    __builtin_memset(&call->caller, 0, sizeof *call - offsetof(struct call, caller));
    call->owner = op.id;
    if (parent) call->caller = parent->op;
    if (parent && parent->is_operator) {
        // People know a tensor by the op that they called, not by an `empty` within it.
        call->owner = parent->owner;
        call->module = parent->module;
    }
    call->cost = cost / COST_STEP;
    call->is_operator = op.is_operator;
    STORE(call->start, now);
    STORE(call->self, 0);
    STORE(call->op, op.id);
    RELEASE(call->token, token);
    publish(thread, op.id, now);
    return call;
}

INLINED void call_make_root(struct thread *thread, struct call *call) {
    call->role = ROOT_CALL;
    // An outermost root also forgets the nodes of any that did not end as it began.
    if (!call->caller) thread->node_count = 0;
    call->first_node = thread->node_count;
    call->rarity =
        sampling_is_off() ? 0 : (uint8_t)quota_rarity(&trace_quotas[call->op], call->start);
    call->is_traced = sampling_draw(thread, call->rarity);
}

NOT_INLINED bool call_draw_details(struct thread *thread, struct call *call, uint16_t quota) {
    call->detail_quota = quota % DETAIL_QUOTAS;
    unsigned rarity = quota_rarity(&detail_quotas[call->detail_quota], call->start);
    if (!sampling_draw(thread, rarity)) return false;
    call->rarity += rarity;
    *call_details(thread, call) = (struct details){0};
    return call->is_detailed = true;
}

void call_rename(struct thread *thread, uint16_t op) {
    struct call *call = call_innermost(thread);
    if (!call) return;
    if (call->owner == call->op) call->owner = op;
    STORE(call->op, op);
    RELEASE(thread->status->calls[call - thread->tables->calls], status_entry(op, call->start));
}

struct call *call_root(struct thread *thread, struct call *call) {
    while (call->role == NESTED_CALL && call > thread->tables->calls) call--;
    return call->role == ROOT_CALL ? call : NULL;
}

// Whether a call of the same op encloses this call's caller. This is asked at the call's end, so
// that a call which merely overlaps it does not count.
static bool is_nested_indirectly(const struct thread *thread, const struct call *call) {
    if (call->caller == call->op) return false;
    for (const struct call *outer = thread->tables->calls; outer < call; outer++)
        if (UNLIKELY(LOAD(outer->op) == call->op) && LOAD(outer->token)) return true;
    return false;
}

static void add_to_root(struct thread *thread, struct call *call, uint64_t total, bool is_nested) {
    struct call *root = call_root(thread, call);
    if (!root || root->first_node > thread->node_count) return;
    uint32_t count = thread->node_count - root->first_node,
             room = MAX_OPEN_NODES - root->first_node;
    struct tree_node node = {.self = call->self, .total = total};
    node.op = call->op, node.caller = call->caller, node.calls = 1, node.is_nested = is_nested;
    root->is_too_large |= !tree_nodes_add(thread->tables->nodes + root->first_node, &count,
                                          room < MAX_TREE_NODES ? room : MAX_TREE_NODES, node);
    thread->node_count = (uint8_t)(root->first_node + count);
}

static uint32_t signature_of(const struct call *root) {
    return root->signature ? root->signature >> (32 - SIGNATURE_BITS) | 1 : 0;
}

static void end_trace(struct thread *thread, const struct call *root, uint64_t now) {
    uint8_t first = root->first_node < thread->node_count ? root->first_node : thread->node_count;
    struct traced_root traced = {
        .op = root->op,
        .signature = signature_of(root),
        .end = now,
        .self = root->self,
        .total = clock_between(root->start, now),
        .is_distorted = root->is_detailed,
        .node_count = thread->node_count - first,
        .nodes = thread->tables->nodes + first,
    };
    thread->node_count = first;
    // No tree could stand in for such a call, so its op goes on being traced.
    if (root->is_too_large) return sampling_forgive(root->op, now);
    if (traced.signature) call_trees_learn(&epoch_tables->call_trees, &traced);
    uint64_t cost = ROOT_TRACE_COST;
    for (uint32_t i = 0; i < traced.node_count; i++) cost += traced.nodes[i].calls * CALLBACK_COST;
    sampling_charge_trace(root->op, cost, now, traced.total);
}

static bool should_time_hook(uint64_t now) {
    return fib_hash(now) >> (64 - TIMED_HOOK_BITS) == 0;
}

// The caller reads the clock, so that the time leaves out the misses of this seldom used code.
NOT_INLINED static void note_hook_time(struct thread_buffer *buffer, uint64_t start, uint64_t end) {
    uint64_t time = clock_between(start, end);
    if (time >= LONGEST_HOOK) return;
    buffer->hook_timings++;
    buffer->hook_time += (uint32_t)time;
}

static INLINED union timing_key untraced_key_of(const struct call *call) {
    uint32_t signature = signature_of(call);
    return (union timing_key){.kind = signature ? UNTRACED : TIMED,
                              .op = call->op,
                              .caller = call->caller,
                              .detail = signature};
}

static INLINED union timing_key key_of(const struct call *call) {
    union timing_key key = {.kind = TIMED, .op = call->op, .caller = call->caller};
    if (call->attribution < IS_IN_ITS_MODULE) return call->is_traced ? key : untraced_key_of(call);
    key.kind = call->attribution == IS_ITS_MODULE ? ITS_MODULE : IN_MODULE;
    key.detail = call->module;
    return key;
}

NOT_INLINED static void count_samples(struct thread *thread, struct thread_buffer *buffer,
                                      struct call *call, uint64_t now, bool is_nested) {
    if (call->is_detailed) details_count(thread, buffer, call, now);
    if (!call->is_traced || sampling_is_off()) return;
    if (call->role == ROOT_CALL) return end_trace(thread, call, now);
    add_to_root(thread, call, clock_between(call->start, now), is_nested);
    buffer->overhead.fixed -= call->cost * COST_STEP;
    buffer->overhead.traces += call->cost * COST_STEP;
}

static INLINED void count(struct thread *thread, struct call *call, uint64_t now) {
    struct thread_buffer *buffer = thread_take_buffer(thread);
    if (UNLIKELY(!buffer)) return;
    uint64_t total = clock_between(call->start, now);
    thread_buffer_log_call(buffer, key_of(call), call->self, total);
    buffer->overhead.fixed += call->cost * COST_STEP;
    bool is_nested = is_nested_indirectly(thread, call);
    if (UNLIKELY(is_nested)) thread_buffer_count_nested(buffer, call->op, total);
    capture_call(thread->tid, call->op, call->start, now);
    if (UNLIKELY(should_time_hook(now))) note_hook_time(buffer, now, clock_fast());
    if (UNLIKELY(call->is_detailed || (call->is_traced && !sampling_is_off())))
        count_samples(thread, buffer, call, now, is_nested);
    thread_return_buffer(thread, buffer);
}

void call_count_off_stack(struct thread *thread, const struct call *call, uint64_t now) {
    struct thread_buffer *buffer = thread_take_buffer(thread);
    if (!buffer) return;
    thread_buffer_log_call(buffer, key_of(call), call->self, clock_between(call->start, now));
    capture_call(BACKGROUND_TID, call->op, call->start, now);
    thread_return_buffer(thread, buffer);
}

static struct call *innermost_with(struct thread *thread, const void *token) {
    for (uint32_t index = thread->depth; index--;)
        if (LOAD(thread->tables->calls[index].token) == token) return &thread->tables->calls[index];
    return NULL;
}

void call_remove(struct thread *thread, uint32_t index) {
    struct thread_tables *tables = thread->tables;
    uint32_t depth = thread->depth;
    set_depth(thread, index);
    while (++index < depth) {
        if (!LOAD(tables->calls[index].token)) continue;
        tables->details[thread->depth] = tables->details[index];
        call_push(thread, &tables->calls[index]);
    }
}

COLD void call_abandon(struct thread *thread, const void *token) {
    struct call *call = innermost_with(thread, token);
    if (call && call->role == ROOT_CALL) thread->node_count = call->first_node;
    if (call) call_remove(thread, (uint32_t)(call - thread->tables->calls));
    count_drop();
}

COLD static bool end_out_of_order(struct thread *thread, const void *token, uint64_t now) {
    struct call *call = innermost_with(thread, token);
    if (!call) return false;
    uint32_t index = (uint32_t)(call - thread->tables->calls);
    count(thread, call, now);
    // The next call outlasts this one, so this one was not its caller.
    if (index + 1 < thread->depth) call[1].caller = call->caller;
    call_remove(thread, index);
    return true;
}

INLINED bool call_end(struct thread *thread, const void *token, uint64_t now) {
    struct call *innermost = call_innermost(thread);
    account_self_time(thread, innermost, now);
    if (UNLIKELY(!innermost || LOAD(innermost->token) != token))
        return end_out_of_order(thread, token, now);
    uint32_t index = (uint32_t)(innermost - thread->tables->calls);
    count(thread, innermost, now);
    set_depth(thread, index);
    return true;
}

INLINED bool call_end_quickly(struct thread *thread, const void *token, uint64_t now) {
    const struct call *root = thread->tables->calls;
    if (UNLIKELY(thread->depth != 1 || LOAD(root->token) != token || root->is_traced)) return false;
    union timing_key key = untraced_key_of(root);
    uint64_t self = root->self + clock_between(thread->last_switch, now);
    uint64_t total = clock_between(root->start, now);
    struct thread_buffer *buffer = thread_take_buffer(thread);
    if (LIKELY(buffer)) {
        buffer->overhead.fixed += WRAPPED_CALL_COST;
        thread_buffer_log_call(buffer, key, self, total);
        if (UNLIKELY(should_time_hook(now))) note_hook_time(buffer, now, clock_fast());
        thread_return_buffer(thread, buffer);
    }
    set_depth(thread, 0);
    return true;
}
