#include "sim/dram_tensors.h"

#include <string.h>

#include "base/pages.h"
#include "record/buffers/counter_table.h"

#define ID_BITS 18
#define MAX_NAME 255
#define NAME_BYTES (6u << 20)
// A lookup by address tries this many tensors that start at or below it.
#define NESTING_SEARCHED 16

enum state { UNREPORTED, LIVE, RELEASED };

struct dram_tensor {
    uint64_t id, address, size, declared, released;
    const char *name;
    enum state state;
    enum state reported;  // Only the collector uses this.
};

static struct {
    struct dram_tensor tensors[1 + MAX_DRAM_TENSORS];
    uint32_t by_id[1 << ID_BITS];
    uint32_t by_address[MAX_DRAM_TENSORS];  // The live tensors, sorted by address.
    char names[NAME_BYTES];
} *table;
static uint32_t count, live_count, names_used;

bool dram_tensors_init(void) {
    return (table = pages_reserve(sizeof *table));
}

static uint32_t *entry_of_id(uint64_t id) {
    for (uint64_t slot = fib_hash(id) >> (64 - ID_BITS);; slot = (slot + 1) % LENGTH(table->by_id))
        if (!table->by_id[slot] || table->tensors[table->by_id[slot]].id == id)
            return &table->by_id[slot];
}

static uint32_t count_starting_by(uint64_t address) {
    uint32_t low = 0;
    for (uint32_t high = live_count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (table->tensors[table->by_address[middle]].address <= address) low = middle + 1;
        else high = middle;
    }
    return low;
}

uint32_t dram_tensor_with_id(uint64_t id) {
    return *entry_of_id(id);
}

uint32_t dram_tensor_at(uint64_t address) {
    uint32_t index = count_starting_by(address);
    for (int tries = 0; index-- && tries < NESTING_SEARCHED; tries++) {
        const struct dram_tensor *tensor = &table->tensors[table->by_address[index]];
        if (address - tensor->address < tensor->size) return table->by_address[index];
    }
    return UNMAPPED;
}

static const char *copy_name(const char *name) {
    size_t length = name ? strnlen(name, MAX_NAME) : 0;
    if (!length || names_used + length >= NAME_BYTES) return "";
    names_used += (uint32_t)length + 1;
    return memcpy(table->names + names_used - length - 1, name, length);
}

void dram_tensor_release(uint64_t cycle, uint64_t id) {
    uint32_t serial = dram_tensor_with_id(id);
    struct dram_tensor *tensor = &table->tensors[serial];
    if (tensor->state != LIVE) return;
    uint32_t *entry = table->by_address + count_starting_by(tensor->address);
    while (*--entry != serial) continue;
    memmove(entry, entry + 1, (size_t)(table->by_address + --live_count - entry) * sizeof *entry);
    tensor->released = cycle;
    RELEASE(tensor->state, RELEASED);
}

void dram_tensor_declare(uint64_t cycle, uint64_t id, const char *name, uint64_t address,
                         uint64_t size) {
    dram_tensor_release(cycle, id);
    if (count == MAX_DRAM_TENSORS) {
        count_drop();
        return;
    }
    uint32_t serial = count + 1, *entry = table->by_address + count_starting_by(address);
    table->tensors[serial] =
        (struct dram_tensor){id, address, size, cycle, .name = copy_name(name), .state = LIVE};
    *entry_of_id(id) = serial;
    memmove(entry + 1, entry, (size_t)(table->by_address + live_count++ - entry) * sizeof *entry);
    *entry = serial;
    RELEASE(count, serial);
}

void dram_tensors_write(struct batch *batch, bool all) {
    for (uint32_t serial = 1, last = ACQUIRE(count); serial <= last; serial++) {
        struct dram_tensor *tensor = &table->tensors[serial];
        enum state state = ACQUIRE(tensor->state);
        if (!all && state == tensor->reported) continue;
        if (!all) tensor->reported = state;
        batch_event(batch, "dram_tensor", 7);
        pack_uint(batch->out, serial);
        pack_uint(batch->out, tensor->id);
        pack_string(batch->out, tensor->name);
        pack_uint(batch->out, tensor->address);
        pack_uint(batch->out, tensor->size);
        pack_uint(batch->out, tensor->declared);
        if (state == RELEASED) pack_uint(batch->out, tensor->released);
        else pack_nil(batch->out);
    }
}
