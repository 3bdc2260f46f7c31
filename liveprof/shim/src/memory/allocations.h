// Counts tensor storage as it comes and goes, for any engine.
#pragma once

#include "wire/devices.h"
#include "wire/shape.h"

// Call this after the allocator has returned.
void allocation_made(const void *address, size_t bytes, struct shape shape, uint8_t device);
// Call this before the allocator frees. Afterwards, another thread could already have the address.
void allocation_freeing(const void *address, uint8_t device);

struct memory_level {
    uint64_t live;
    uint64_t peak;  // The highest since the level was last taken.
    bool is_used;
};
struct memory_level allocations_take_level(uint8_t device);

// Empties the table of tensors. No hook may be running.
void allocations_forget(void);
