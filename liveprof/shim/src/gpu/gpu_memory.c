#include "gpu/gpu_memory.h"

#include "memory/live_sites.h"
#include "memory/tensor_table.h"
#include "python/python_lines.h"
#include "record/calls.h"

#define SITES_REPORTED 10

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
    struct counter_table live_by_site;
} failure;

bool gpu_memory_init(void) {
    return live_sites_init(&failure.live_by_site);
}

void gpu_memory_forget(void) {
    for (uint8_t device = 0; device < DEVICES; device++) STORE(pools[device].is_known, false);
    CAS(stage, NOTED, NO_FAILURE);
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

static void count_live_by_site(uint8_t device) {
    counter_table_empty(&failure.live_by_site);
    if (!threads_pin_epoch()) return;
    for (uint32_t slot = 0, extent = tensor_table_extent(); slot < extent; slot++) {
        struct tensor tensor;
        if (!tensor_table_read(slot, &tensor) || tensor.device != device) continue;
        if (!live_sites_add(&failure.live_by_site, &tensor)) break;
    }
    threads_unpin_epoch();
}

COLD void gpu_memory_ran_out(uint8_t device, uint64_t requested) {
    struct thread *thread = thread_current();
    if (!thread || !CAS(stage, NO_FAILURE, BEING_NOTED)) return;
    const struct call *call = call_innermost(thread);
    failure.device = device;
    failure.op = call ? call->owner : NO_NAME;
    failure.line = python_current_line(thread);
    failure.requested = requested;
    failure.pool = pool_of(device);
    count_live_by_site(device);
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

void gpu_memory_write_failure(struct batch *batch) {
    if (ACQUIRE(stage) != NOTED) return;
    struct packer *out = batch->out;
    struct counter_table *live_by_site = &failure.live_by_site;
    uint32_t count = live_by_site->count < SITES_REPORTED ? live_by_site->count : SITES_REPORTED;
    live_sites_sort(live_by_site);
    batch_event(batch, "out_of_memory", 7);
    pack_device(out, failure.device);
    pack_uint(out, failure.requested);
    pack_pool(out, failure.pool);
    pack_uint(out, failure.op);
    pack_uint(out, failure.line);
    pack_array(out, count);
    for (const struct counter_row *row = live_by_site->rows; row < live_by_site->rows + count;
         row++) {
        pack_array(out, 4);
        pack_uint(out, site_op(row));
        pack_uint(out, site_line(row));
        pack_uint(out, row->values[SITE_TENSORS]);
        pack_uint(out, row->values[SITE_BYTES]);
    }
    RELEASE(stage, NO_FAILURE);
}
