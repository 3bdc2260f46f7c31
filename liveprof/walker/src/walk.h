// The state that all parts of one walk share, and its limits.
#pragma once

#include "walker.h"

extern const struct request *request;
extern uint64_t flaws;

// An array that grows up to a limit.
#define ARRAY_OF(type)          \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

// Appends an item. Returns false if there is no room, which makes the walk partial.
#define APPEND(array, item, limit)                                                            \
    (((array).count < (array).capacity ||                                                     \
      walk_grow((void **)&(array).items, &(array).capacity, sizeof *(array).items, limit)) && \
     ((array).items[(array).count++] = (item), true))

#define CLEAR(array) (free((array).items), (array) = (typeof(array)){0})

void walk_begin(const struct request *wanted);
bool walk_grow(void **items, size_t *capacity, size_t item_size, size_t limit);
// A slice has half of the time that is left, so that one vast container leaves time for the rest.
// Returns false if none is left.
bool walk_begin_slice(void);
// Whether the slice goes on. Every loop that the target's memory could keep going asks this. It
// seldom reads the clock.
bool walk_has_time(void);

static inline uint64_t hash_of(uint64_t value, unsigned bits) {
    return value * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

static inline uint64_t smaller(uint64_t one, uint64_t other) {
    return one < other ? one : other;
}
