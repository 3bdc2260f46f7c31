#include "allocations.h"

#include "calls.h"
#include "clock.h"
#include "python_api.h"
#include "python_lines.h"

#define ID_BLOCK 256

// Every allocation writes these, so they keep off the cache lines that hooks only read.
static struct level {
    _Alignas(64) uint64_t live;
    uint64_t peak;
    bool is_used;
} levels[DEVICES];
static struct { _Alignas(64) uint64_t last_id; } shared;

static void count_gap(struct bank *bank, uint8_t device, enum gap_column column) {
    uint64_t *gaps = tally_values(&bank->tally, tally_key(TALLY_GAPS, NO_NAME, device));
    if (gaps) gaps[column]++;
}

// Ids come in blocks, so that threads rarely meet over them.
static uint64_t next_id(struct thread *thread) {
    if (UNLIKELY(thread->last_tensor_id % ID_BLOCK == 0))
        thread->last_tensor_id = FETCH_ADD(shared.last_id, ID_BLOCK);
    return ++thread->last_tensor_id;
}

static void raise_level(struct level *level, uint64_t bytes) {
    uint64_t live = FETCH_ADD(level->live, bytes) + bytes;
    for (uint64_t peak; UNLIKELY(live > (peak = LOAD(level->peak)));) {
        STORE(level->is_used, true);
        if (REPLACE(level->peak, peak, live)) break;
    }
}

void allocation_made(const void *address, size_t bytes, struct shape shape, uint8_t device) {
    struct thread *thread = thread_current();
    struct bank *bank = thread && !thread->is_ours ? thread_take_bank(thread) : NULL;
    if (UNLIKELY(!bank)) return;

    const struct call *call = call_innermost(thread);
    struct tensor tensor = {
        .id = next_id(thread),
        .address = (uintptr_t)address,
        .bytes = bytes,
        // An op allocates as it starts, so the time that it last started or resumed will do.
        .born = call ? thread->last_switch : clock_fast(),
        .op = call ? call->owner : NO_NAME,
        .line = python_current_line(thread),
        .device = device,
        .shape = shape,
    };
    if (LIKELY(tensor_table_insert(&tensor))) raise_level(&levels[device], bytes);
    else count_gap(bank, device, COLUMN_UNTRACKED);

    uint64_t *totals = tally_values(&bank->tally, tally_key(TALLY_MEMORY, tensor.op, device));
    if (LIKELY(totals)) {
        totals[COLUMN_ALLOCATIONS]++;
        totals[COLUMN_ALLOCATED] += bytes;
    }
    thread_return_bank(thread, bank);
}

static void count_free(struct bank *bank, const struct tensor *tensor) {
    uint64_t *totals =
        tally_values(&bank->tally, tally_key(TALLY_MEMORY, tensor->op, tensor->device));
    if (LIKELY(totals)) {
        totals[COLUMN_FREES]++;
        totals[COLUMN_FREED] += tensor->bytes;
    }
    bank_sample_tensor(bank, tensor);
}

void allocation_freeing(const void *address, uint8_t device) {
    // The interpreter's teardown frees everything, and would erase what the program held at its
    // end.
    if (UNLIKELY(!threads_epoch() || python_is_finalizing())) return;
    struct thread *thread = thread_current();
    struct bank *bank = thread ? thread_take_bank(thread) : NULL;

    // Even with no bank to count in, or the tensor would look like a leak.
    struct tensor tensor;
    bool is_known = tensor_table_remove((uintptr_t)address, &tensor);
    if (LIKELY(is_known)) FETCH_ADD(levels[tensor.device].live, -tensor.bytes);
    if (UNLIKELY(!bank)) return;

    if (LIKELY(is_known)) count_free(bank, &tensor);
    else if (!thread->is_ours) count_gap(bank, device, COLUMN_UNKNOWN_FREES);
    thread_return_bank(thread, bank);
}

struct memory_level allocations_take_level(uint8_t device) {
    struct level *level = &levels[device];
    uint64_t live = LOAD(level->live), peak = EXCHANGE(level->peak, live);
    return (struct memory_level){live, peak > live ? peak : live, LOAD(level->is_used)};
}

void allocations_forget(void) {
    tensor_table_clear();
    for (struct level *level = levels; level < levels + DEVICES; level++) {
        STORE(level->live, 0);
        STORE(level->peak, 0);
        STORE(level->is_used, false);
    }
}
