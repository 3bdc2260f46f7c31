#include "gpu/gpu_memory.h"

#include "python/python_lines.h"
#include "record/calls.h"

#define HOLDER_ROWS 16384
#define HOLDER_CHAIN_BITS 10
#define HOLDERS_REPORTED 10

enum holder_column { HELD_TENSORS, HELD_BYTES };
enum failure_stage { NO_FAILURE, BEING_NOTED, NOTED };

struct pool {
    uint64_t allocated, reserved;
    bool is_known;
};

static struct pool pools[DEVICES];

static enum failure_stage stage;
static struct {
    uint8_t device;
    uint16_t op, line;
    uint64_t requested;
    struct pool pool;
    struct tally holders;
} failure;

bool gpu_memory_init(void) {
    return tally_init(&failure.holders, HOLDER_ROWS, HOLDER_CHAIN_BITS);
}

void gpu_memory_forget(void) {
    for (uint8_t device = 0; device < DEVICES; device++) STORE(pools[device].is_known, false);
    REPLACE(stage, NOTED, NO_FAILURE);
}

void gpu_memory_note_pool(uint8_t device, uint64_t allocated, uint64_t reserved) {
    STORE(pools[device].allocated, allocated);
    STORE(pools[device].reserved, reserved);
    RELEASE(pools[device].is_known, true);
}

bool gpu_memory_is_known(uint8_t device) {
    return ACQUIRE(pools[device].is_known);
}

static struct pool pool_of(uint8_t device) {
    bool is_known = gpu_memory_is_known(device);
    return (struct pool){LOAD(pools[device].allocated), LOAD(pools[device].reserved), is_known};
}

static void count_holders(uint8_t device) {
    tally_empty(&failure.holders);
    if (!threads_visit()) return;
    for (uint32_t slot = 0, extent = tensor_table_extent(); slot < extent; slot++) {
        struct tensor tensor;
        if (!tensor_table_read(slot, &tensor) || tensor.device != device) continue;
        uint64_t *held =
            tally_values(&failure.holders, tally_key(TALLY_HOLDING, tensor.op, tensor.line));
        if (!held) break;
        held[HELD_TENSORS] += tensor.weight;
        held[HELD_BYTES] += tensor.bytes * tensor.weight;
    }
    threads_leave();
}

COLD void gpu_memory_ran_out(uint8_t device, uint64_t requested) {
    struct thread *thread = thread_current();
    if (!thread || !REPLACE(stage, NO_FAILURE, BEING_NOTED)) return;
    const struct call *call = call_innermost(thread);
    failure.device = device;
    failure.op = call ? call->owner : NO_NAME;
    failure.line = python_current_line(thread).id;
    failure.requested = requested;
    failure.pool = pool_of(device);
    count_holders(device);
    RELEASE(stage, NOTED);
}

static void pack_pool(struct packer *out, struct pool pool) {
    for (int i = 0; i < 2; i++) {
        if (pool.is_known) pack_uint(out, i ? pool.reserved : pool.allocated);
        else pack_nil(out);
    }
}

void gpu_memory_write_pools(struct batch *batch) {
    for (uint8_t device = 0; device < DEVICES; device++) {
        struct pool pool = pool_of(device);
        if (!pool.is_known) continue;
        batch_event(batch, "memory_pool", 3);
        pack_device(batch->out, device);
        pack_pool(batch->out, pool);
    }
}

static int most_bytes_first(const void *left, const void *right) {
    uint64_t first = ((const struct tally_row *)left)->values[HELD_BYTES];
    uint64_t second = ((const struct tally_row *)right)->values[HELD_BYTES];
    return (first < second) - (first > second);
}

void gpu_memory_write_failure(struct batch *batch) {
    if (ACQUIRE(stage) != NOTED) return;
    struct packer *out = batch->out;
    struct tally *holders = &failure.holders;
    uint32_t count = holders->count < HOLDERS_REPORTED ? holders->count : HOLDERS_REPORTED;
    tally_sort(holders, most_bytes_first);
    batch_event(batch, "out_of_memory", 7);
    pack_device(out, failure.device);
    pack_uint(out, failure.requested);
    pack_pool(out, failure.pool);
    pack_uint(out, failure.op);
    pack_uint(out, failure.line);
    pack_array(out, count);
    for (const struct tally_row *row = holders->rows; row < holders->rows + count; row++) {
        pack_array(out, 4);
        pack_uint(out, row_op(row));
        pack_uint(out, row_detail(row));
        pack_uint(out, row->values[HELD_TENSORS]);
        pack_uint(out, row->values[HELD_BYTES]);
    }
    RELEASE(stage, NO_FAILURE);
}
