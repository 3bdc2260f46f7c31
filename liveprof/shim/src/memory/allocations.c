#include "memory/allocations.h"

#include "base/clock.h"
#include "memory/peak.h"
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

static struct {
    _Alignas(64) uint64_t last_id;
} shared;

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

static struct memory_level *level_of(uint8_t device) {
    return &counter_file->levels[device];
}

static void raise_level(uint8_t device, uint64_t bytes) {
    struct memory_level *level = level_of(device);
    uint64_t live = FETCH_ADD(level->live, bytes) + bytes;
    for (uint64_t peak; UNLIKELY(live > (peak = LOAD(level->peak)));) {
        STORE(level->is_used, true);
        peak_note_level(device, live);
        if (CAS(level->peak, peak, live)) break;
    }
}

// Returns how many tensors this one stands for, or 0 to skip it. The choice is random, not by
// address: allocators reuse a few addresses, which would always be in the sample or never.
static INLINED uint8_t draw_weight(struct thread *thread, size_t bytes) {
    size_t weight = LOAD(sampling.tensor_weight);
    if (UNLIKELY(bytes * weight > SAMPLED_BYTES)) weight = SAMPLED_BYTES / bytes;
    // The tensors of a detailed call are all followed, since only those get their shapes.
    uint32_t depth = thread->depth;
    if (weight <= 1 || (depth && UNLIKELY(thread->tables->calls[depth - 1].is_detailed))) return 1;
    if (UNLIKELY(!LOAD(sampling.has_skipped_tensors))) STORE(sampling.has_skipped_tensors, true);
    return (thread_random(thread) >> 16) * weight >> 16 ? 0 : (uint8_t)weight;
}

static uint16_t allocating_op(struct thread *thread, struct call *call) {
    const struct call *root = call ? call_root(thread, call) : NULL;
    if (!root || root->is_operator || sampling_is_off()) return call ? call->owner : NO_NAME;
    if (!root->is_traced) return site_cache_op(root) ?: call->owner;
    site_cache_note(root, call->owner);
    return call->owner;
}

NOT_INLINED static void follow(struct thread *thread, const void *address, size_t bytes,
                               const struct shape *shape, uint8_t device, uint8_t weight) {
    struct tensor tensor = {
        .address = (uintptr_t)address, .bytes = bytes, .device = device, .weight = weight};
    if (shape) tensor.shape = *shape;
    struct thread_buffer *buffer = thread_take_buffer(thread);
    if (!buffer) return;
    struct call *call = call_innermost(thread);
    tensor.id = next_id(thread);
    // An op allocates as it starts, so the time of its last start or resume saves a clock read.
    tensor.allocated_at = call && call->is_operator ? thread->last_switch : clock_fast();
    tensor.op = allocating_op(thread, call);
    tensor.line = python_current_line(thread);
    buffer->overhead.tensors += TENSOR_COST;
    buffer->overhead.fixed += (tensor.weight - 1) * SKIPPED_TENSOR_COST;
    buffer->tensors_made += tensor.weight;
    if (UNLIKELY(bytes >= LEAST_BYTES_OF_PEAK_SITE)) peak_add_tensor(thread, &tensor);
    if (LIKELY(tensor_table_insert(&tensor))) {
        raise_level(device, bytes * weight);
    } else {
        count_gap(buffer, tensor.device, COLUMN_UNTRACKED);
        if (tensor.peak_site) peak_remove_tensor(&tensor);
    }

    uint64_t *totals = counter_table_values(&buffer->counters,
                                            counter_key(COUNTER_MEMORY, tensor.op, tensor.device));
    if (LIKELY(totals)) {
        totals[COLUMN_ALLOCATIONS] += tensor.weight;
        totals[COLUMN_ALLOCATED] += bytes * weight;
    }
    thread_return_buffer(thread, buffer);
}

INLINED void allocation_made(const void *address, size_t bytes, const struct shape *shape,
                             uint8_t device) {
    struct thread *thread = thread_current();
    uint8_t weight = LIKELY(thread && !thread->is_ours) ? draw_weight(thread, bytes) : 0;
    if (weight) follow(thread, address, bytes, shape, device, weight);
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

NOT_INLINED static void forget(const void *address, uint8_t device) {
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
    if (LIKELY(is_known)) FETCH_ADD(level_of(tensor.device)->live, -tensor.bytes * tensor.weight);
    if (is_known && UNLIKELY(tensor.peak_site)) peak_remove_tensor(&tensor);
    if (UNLIKELY(!buffer)) {
        threads_unpin_epoch();
        return;
    }

    if (LIKELY(is_known)) count_free(buffer, &tensor);
    else if (!thread->is_ours && !LOAD(sampling.has_skipped_tensors))
        count_gap(buffer, device, COLUMN_UNKNOWN_FREES);
    thread_return_buffer(thread, buffer);
}

INLINED void allocation_freeing(const void *address, uint8_t device) {
    // Frees are never sampled, so that a tensor which has gone cannot look like a leak.
    if (!LOAD(sampling.has_skipped_tensors) || tensor_table_may_have((uintptr_t)address))
        forget(address, device);
}

struct memory_level allocations_take_level(uint8_t device) {
    struct memory_level *level = level_of(device);
    uint64_t live = LOAD(level->live), peak = EXCHANGE(level->peak, live);
    return (struct memory_level){live, peak > live ? peak : live, LOAD(level->is_used)};
}

bool allocations_are_sampled(void) {
    return LOAD(sampling.has_skipped_tensors) && LOAD(sampling.tensor_weight) > 1;
}

void allocations_forget(void) {
    tensor_table_destroy();
    peak_forget();
    STORE(sampling.has_skipped_tensors, false);
}
