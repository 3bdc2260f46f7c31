#include "types.h"

#include <string.h>

#include "pages.h"

#define TABLE_BITS 16
#define MAX_TYPES (1 << (TABLE_BITS - 1))
#define USUAL_HEADER 16
#define MAX_BODY (1 << 16)

static const struct python_layout *layout(void) {
    return &request->python;
}

static struct type table[1 << TABLE_BITS];
static size_t count;

void types_end(void) {
    memset(table, 0, sizeof table);
    count = 0;
}

uint64_t field_of(uint64_t object, int index) {
    return word_at(object + layout()->header + index * WORD);
}

// A freed object keeps its type. Its count of references is 0, or the allocator has put a link
// there, which unlike any count has bits set between 32 and 47.
static bool is_alive(uint64_t object) {
    if (layout()->header != USUAL_HEADER)
        return number_at(object + 12, 4) || word_at(object + 2 * WORD) >> 2;
    uint64_t references = word_at(object);
    return (uint32_t)references && !(uint16_t)(references >> 32);
}

static bool is_metatype(uint64_t address) {
    return address % WORD == 0 && word_at(address + layout()->type_flags) & TYPE_IS_METATYPE;
}

// Following the types of types soon ends at `type`, which is its own.
static bool is_type(uint64_t address) {
    for (int steps = 0; steps < 4 && is_metatype(field_of(address, -1)); steps++) {
        if (field_of(address, -1) == address) return true;
        address = field_of(address, -1);
    }
    return false;
}

static bool learn(struct type *type, uint64_t address, uint64_t object) {
    uint64_t size = word_at(address + layout()->type_size);
    if (!is_type(address) || size < (uint64_t)layout()->header || size > MAX_BODY) return false;
    if (++count > MAX_TYPES) {
        flaws |= FLAW_ROOM;
        return false;
    }
    *type = (struct type){
        .address = address,
        .flags = word_at(address + layout()->type_flags),
        .size = size,
        .item_size = word_at(address + layout()->type_item_size),
        .dict_offset = (int64_t)word_at(address + layout()->type_dict_offset),
        .shape = request->shape_of(object),
    };
    return true;
}

const struct type *type_of(uint64_t object) {
    if (object % WORD || !is_alive(object)) return NULL;
    uint64_t address = field_of(object, -1);
    if (!address || address % WORD) return NULL;
    uint64_t slot = hash_of(address, TABLE_BITS);
    while (table[slot].address && table[slot].address != address)
        slot = (slot + 1) % (1 << TABLE_BITS);
    return table[slot].address || learn(&table[slot], address, object) ? &table[slot] : NULL;
}
