#include "jax_arrays.h"

#include "native_classes.h"
#include "pages.h"
#include "tree.h"

// The data lies behind 5 or 6 C++ objects, whose fields move between versions. So each step looks
// for the class that it expects, and an array on another device or with no data leads nowhere.
#define ARRAY_WORDS 24
#define TRACKED_BUFFER (12 * WORD)
#define TRACKED_WORDS 3
#define RAW_BUFFER_WORDS 5
#define ASYNC_VALUE 64  // The header of a tsl::AsyncValue, which its content follows.

static uint64_t find_pointer(uint64_t holder, unsigned words, uint64_t offset,
                             enum native_class wanted) {
    for (unsigned index = 0; holder && index < words; index++) {
        uint64_t pointer = word_at(holder + index * WORD);
        if (pointer && class_of(pointer + offset) == wanted) return pointer + offset;
    }
    return 0;
}

static uint64_t memory_behind(uint64_t tracked) {
    uint64_t raw = find_pointer(tracked, TRACKED_WORDS, 0, CLASS_XLA_RAW_BUFFER);
    return find_pointer(raw ?: tracked, raw ? RAW_BUFFER_WORDS : TRACKED_WORDS, ASYNC_VALUE,
                        CLASS_XLA_OWNED_MEMORY);
}

void jax_array_visit(uint64_t object, struct place place) {
    uint64_t array = find_pointer(object, ARRAY_WORDS, 0, CLASS_XLA_ARRAY);
    uint64_t buffer = find_pointer(array, ARRAY_WORDS, 0, CLASS_XLA_BUFFER);
    uint64_t memory = buffer ? memory_behind(word_at(buffer + TRACKED_BUFFER)) : 0;
    uint64_t allocation = memory ? word_at(memory + WORD) : 0;
    if (class_of(allocation) != CLASS_XLA_ALLOCATION) return;
    uint64_t data = word_at(allocation + WORD), size = word_at(allocation + 2 * WORD);
    tree_charge_block((struct block){data, size, place.node, HOST, KIND_ARRAYS});
}
