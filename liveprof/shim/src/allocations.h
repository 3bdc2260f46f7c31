// Counts tensor storage as it comes and goes, for any engine.
#pragma once

#include "shape.h"

// After the allocator has returned.
void allocation_made(const void *address, size_t bytes, struct shape shape);
// Before the allocator is called, or another thread could already have been given the address.
void allocation_freeing(const void *address);

struct memory_level {
    uint64_t live;
    uint64_t peak;  // Since the level was last taken.
};
struct memory_level allocations_take_level(void);

// No hook may be running.
void allocations_forget(void);
