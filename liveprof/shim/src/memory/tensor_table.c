#include "memory/tensor_table.h"

#include "base/pages.h"

// The table is a series of levels, each twice the size of the last. An address may stand in one
// bucket of each level, and takes the first with room. So nothing is ever moved or resized, erasing
// needs no tombstone, and few tensors touch few pages.
#define LEVELS 8
#define FIRST_LEVEL_BITS 8
#define BUCKET_SLOTS 8  // Their addresses fill one cache line.
#define LEVEL_START(level) (((1u << (level)) - 1) * (BUCKET_SLOTS << FIRST_LEVEL_BITS))
#define HASH_COUNT_BITS 10
#define NO_SLOT UINT32_MAX
_Static_assert(LEVEL_START(LEVELS) == TENSOR_SLOTS, "the header's size is that of all levels");

struct record {
    // This is written last and cleared first. A scan reads it before and after the rest.
    uint64_t id;
    uint64_t bytes;
    uint64_t allocated_at;
    uint64_t shape[2];
    uint16_t op;
    uint16_t line;
    uint16_t peak_site;
    uint8_t device;
    uint8_t weight;
};

static struct {
    uint64_t addresses[TENSOR_SLOTS];
    struct record records[TENSOR_SLOTS];
} *table;

// How many addresses have each hash. This stays in the CPU's cache, and answers most searches for
// an address that is not in the table.
static uint32_t hash_counts[1 << HASH_COUNT_BITS];

static unsigned levels_used;

bool tensor_table_create(void) {
    table = pages_reserve(sizeof *table);
    return table;
}

void tensor_table_destroy(void) {
    pages_release(EXCHANGE(table, NULL), sizeof *table);
    for (size_t i = 0; i < LENGTH(hash_counts); i++) STORE(hash_counts[i], 0);
    STORE(levels_used, 0);
}

uint32_t tensor_table_extent(void) {
    return LEVEL_START(LOAD(levels_used));
}

static uint32_t first_slot(uint64_t address, unsigned level) {
    uint64_t bucket = hash_pair(address, level) >> (64 - FIRST_LEVEL_BITS - level);
    return LEVEL_START(level) + (uint32_t)bucket * BUCKET_SLOTS;
}

static uint32_t *hash_count_of(uint64_t address) {
    return &hash_counts[fib_hash(address) >> (64 - HASH_COUNT_BITS)];
}

static uint32_t find(uint64_t address) {
    if (!LOAD(*hash_count_of(address))) return NO_SLOT;
    for (unsigned level = 0, used = LOAD(levels_used); level < used; level++) {
        uint32_t first = first_slot(address, level);
        for (uint32_t slot = first; slot < first + BUCKET_SLOTS; slot++)
            if (ACQUIRE(table->addresses[slot]) == address) return slot;
    }
    return NO_SLOT;
}

static uint32_t claim(uint64_t address) {
    for (unsigned level = 0; level < LEVELS; level++) {
        unsigned used = LOAD(levels_used);
        if (UNLIKELY(used == level)) CAS(levels_used, used, used + 1);
        uint32_t first = first_slot(address, level);
        for (uint32_t slot = first; slot < first + BUCKET_SLOTS; slot++)
            if (!LOAD(table->addresses[slot]) && CAS(table->addresses[slot], 0, address))
                return slot;
    }
    return NO_SLOT;
}

static void store_shape(struct record *record, struct shape shape) {
    // The first word says whether there is a shape at all, so it goes last.
    RELEASE(record->shape[1], shape.words[1]);
    RELEASE(record->shape[0], shape.words[0]);
}

static void load(uint32_t slot, struct tensor *tensor) {
    const struct record *record = &table->records[slot];
    tensor->id = ACQUIRE(record->id);
    tensor->address = ACQUIRE(table->addresses[slot]);
    tensor->bytes = ACQUIRE(record->bytes);
    tensor->allocated_at = ACQUIRE(record->allocated_at);
    tensor->op = ACQUIRE(record->op);
    tensor->line = ACQUIRE(record->line);
    tensor->peak_site = ACQUIRE(record->peak_site);
    tensor->device = ACQUIRE(record->device);
    tensor->weight = ACQUIRE(record->weight);
    tensor->shape.words[0] = ACQUIRE(record->shape[0]);
    tensor->shape.words[1] = ACQUIRE(record->shape[1]);
}

bool tensor_table_insert(const struct tensor *tensor) {
    uint32_t slot = claim(tensor->address);
    if (UNLIKELY(slot == NO_SLOT)) return false;
    FETCH_ADD(*hash_count_of(tensor->address), 1);
    struct record *record = &table->records[slot];
    RELEASE(record->bytes, tensor->bytes);
    RELEASE(record->allocated_at, tensor->allocated_at);
    RELEASE(record->op, tensor->op);
    RELEASE(record->line, tensor->line);
    RELEASE(record->peak_site, tensor->peak_site);
    RELEASE(record->device, tensor->device);
    RELEASE(record->weight, tensor->weight);
    store_shape(record, tensor->shape);
    RELEASE(record->id, tensor->id);
    return true;
}

bool tensor_table_may_have(uint64_t address) {
    return LOAD(*hash_count_of(address));
}

bool tensor_table_remove(uint64_t address, struct tensor *removed) {
    uint32_t slot = find(address);
    if (slot == NO_SLOT) return false;
    load(slot, removed);
    RELEASE(table->records[slot].id, 0);
    RELEASE(table->addresses[slot], 0);
    FETCH_ADD(*hash_count_of(address), -1u);
    return true;
}

void tensor_table_set_shape(uint64_t address, uint64_t allocated_since, struct shape shape) {
    uint32_t slot = find(address);
    if (slot != NO_SLOT && LOAD(table->records[slot].allocated_at) >= allocated_since)
        store_shape(&table->records[slot], shape);
}

bool tensor_table_read(uint32_t slot, struct tensor *tensor) {
    if (!LOAD(table->addresses[slot])) return false;
    load(slot, tensor);
    return tensor->id && tensor->id == ACQUIRE(table->records[slot].id);
}
