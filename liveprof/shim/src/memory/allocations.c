#include "memory/allocations.h"

#include "base/clock.h"
#include "memory/site_cache.h"
#include "memory/tensor_table.h"
#include "python/python_api.h"
#include "python/python_lines.h"
#include "record/budget.h"
#include "record/calls.h"
#include "record/sampling.h"

#define ID_BLOCK 256
// One sampled tensor stands for at most this many bytes, so every tensor over 128 KiB is tracked.
#define SAMPLED_BYTES (256u << 10)

// Every allocation writes these, so each has a cache line of its own.
static struct level {
    _Alignas(64) uint64_t live;
    uint64_t peak;
    bool is_used;
} levels[DEVICES];
static struct {
    _Alignas(64) uint64_t last_id;
} shared;

static bool has_skipped_any;

static void count_gap(struct thread_buffer *buffer, uint8_t device, enum gap_column column) {
    uint64_t *gaps =
        counter_table_values(&buffer->counters, counter_key(COUNTER_GAPS, NO_NAME, device));
    if (gaps) gaps[column]++;
}

// Each thread takes ids in blocks, so that threads rarely contend for the shared counter.
static uint64_t next_id(struct thread *thread) {
    if (UNLIKELY(thread->last_tensor_id % ID_BLOCK == 0))
        thread->last_tensor_id = FETCH_ADD(shared.last_id, ID_BLOCK);
    return ++thread->last_tensor_id;
}

static void raise_level(struct level *level, uint64_t bytes) {
    uint64_t live = FETCH_ADD(level->live, bytes) + bytes;
    for (uint64_t peak; UNLIKELY(live > (peak = LOAD(level->peak)));) {
        STORE(level->is_used, true);
        if (CAS(level->peak, peak, live)) break;
    }
}

// Returns how many tensors this one stands for, or 0 to skip it. The choice is random, not by
// address: allocators reuse a few addresses, which would always be in the sample or never.
static uint8_t draw_weight(struct thread *thread, size_t bytes) {
    size_t weight = 3 * LOAD(sampling.weight);
    if (bytes * weight > SAMPLED_BYTES) weight = SAMPLED_BYTES / bytes;
    if (weight <= 1) return 1;
    if (UNLIKELY(!LOAD(has_skipped_any))) STORE(has_skipped_any, true);
    thread->random_state = thread->random_state * 1664525 + 1013904223;
    return (thread->random_state >> 16) * weight >> 16 ? 0 : (uint8_t)weight;
}

static uint16_t allocating_op(const struct call *call, uint64_t site, bool is_op_seen) {
    uint16_t owner = call ? call->owner : NO_NAME;
    if (LIKELY(is_op_seen)) {
        if (site && LOAD(sampling.weight) > 1) site_cache_note(site, owner);
        return owner;
    }
    // An engine's own threads run no Python, so the call in progress is all that is known there.
    return (site ? site_cache_op(site) : owner) ?: unsampled_op;
}

void allocation_made(const void *address, size_t bytes, struct shape shape, uint8_t device) {
    struct thread *thread = thread_current();
    if (UNLIKELY(!thread || thread->is_ours)) return;
    const struct call *call = call_innermost(thread);
    bool is_op_seen = (call && call->is_operator) || LOAD(sampling.window_end) == NEVER ||
                      (call && LOAD(sampling.times_operators));
    uint8_t weight = is_op_seen ? 1 : draw_weight(thread, bytes);
    struct thread_buffer *buffer = weight ? thread_take_buffer(thread) : NULL;
    if (!buffer) return;

    struct python_line line = python_current_line(thread);
    struct tensor tensor = {
        .id = next_id(thread),
        .address = (uintptr_t)address,
        .bytes = bytes,
        // An op allocates as it starts, so the time of its last start or resume saves a clock read.
        .allocated_at = call && is_op_seen ? thread->last_switch : clock_fast(),
        .op = allocating_op(call, line.site, is_op_seen),
        .line = line.id,
        .device = device,
        .weight = weight,
        .shape = shape,
    };
    buffer->overhead.cost += TENSOR_COST + (weight - 1) * SKIPPED_TENSOR_COST;
    buffer->overhead.full_cost += TENSOR_COST * weight;
    if (LIKELY(tensor_table_insert(&tensor))) raise_level(&levels[device], bytes * weight);
    else count_gap(buffer, device, COLUMN_UNTRACKED);

    uint64_t *totals =
        counter_table_values(&buffer->counters, counter_key(COUNTER_MEMORY, tensor.op, device));
    if (LIKELY(totals)) {
        totals[COLUMN_ALLOCATIONS] += weight;
        totals[COLUMN_ALLOCATED] += bytes * weight;
    }
    thread_return_buffer(thread, buffer);
}

static void count_free(struct thread_buffer *buffer, const struct tensor *tensor) {
    uint64_t *totals = counter_table_values(
        &buffer->counters, counter_key(COUNTER_MEMORY, tensor->op, tensor->device));
    if (LIKELY(totals)) {
        totals[COLUMN_FREES] += tensor->weight;
        totals[COLUMN_FREED] += tensor->bytes * tensor->weight;
    }
    thread_buffer_sample_tensor(buffer, tensor);
}

void allocation_freeing(const void *address, uint8_t device) {
    // Frees are never sampled, so that a tensor which has gone cannot look like a leak.
    if (LOAD(has_skipped_any) && !tensor_table_may_have((uintptr_t)address)) return;
    // The interpreter's teardown frees everything, and would erase what the program held at its
    // end.
    if (UNLIKELY(!threads_epoch() || python_is_finalizing())) return;
    struct thread *thread = thread_current();
    struct thread_buffer *buffer = thread ? thread_take_buffer(thread) : NULL;

    // The tensor is removed even if the free cannot be counted. Otherwise it would look like a
    // leak.
    if (UNLIKELY(!buffer) && !threads_pin_epoch()) return;
    struct tensor tensor;
    bool is_known = tensor_table_remove((uintptr_t)address, &tensor);
    if (LIKELY(is_known)) FETCH_ADD(levels[tensor.device].live, -tensor.bytes * tensor.weight);
    if (UNLIKELY(!buffer)) {
        threads_unpin_epoch();
        return;
    }

    if (LIKELY(is_known)) count_free(buffer, &tensor);
    else if (!thread->is_ours && !LOAD(has_skipped_any))
        count_gap(buffer, device, COLUMN_UNKNOWN_FREES);
    thread_return_buffer(thread, buffer);
}

struct memory_level allocations_take_level(uint8_t device) {
    struct level *level = &levels[device];
    uint64_t live = LOAD(level->live), peak = EXCHANGE(level->peak, live);
    return (struct memory_level){live, peak > live ? peak : live, LOAD(level->is_used)};
}

void allocations_forget(void) {
    tensor_table_destroy();
    STORE(has_skipped_any, false);
    for (struct level *level = levels; level < levels + DEVICES; level++) {
        STORE(level->live, 0);
        STORE(level->peak, 0);
        STORE(level->is_used, false);
    }
}
