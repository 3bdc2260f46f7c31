// Tells whether an address is that of a live Python object, and of which type.
#pragma once

#include "walk.h"

// Bits of `tp_flags`.
#define TYPE_HAS_INLINE_VALUES (1 << 2)
#define TYPE_HAS_MANAGED_WEAKREF (1 << 3)
#define TYPE_HAS_MANAGED_DICT (1 << 4)
#define TYPE_IS_COLLECTED (1 << 14)
#define TYPE_IS_METATYPE (1u << 31)

struct type {
    uint64_t address, flags, size, item_size;
    int64_t dict_offset;
    enum shape shape;
};

// Returns NULL for anything else. The result is valid until types_end().
const struct type *type_of(uint64_t object);
void types_end(void);

// One of the words that follow an object's header.
uint64_t field_of(uint64_t object, int index);
