// Counts tensor storage as it comes and goes, for any engine.
#pragma once

#include "record/buffers/tensor.h"
#include "wire/devices.h"

// Call this after the allocator has returned. The shape is NULL if it is not known.
void allocation_made(const void *address, size_t bytes, const struct shape *shape, uint8_t device);
// Call this before the allocator frees. Afterwards, another thread could already have the address.
void allocation_freeing(const void *address, uint8_t device);

// Returns the level, and starts a new peak.
struct memory_level allocations_take_level(uint8_t device);
// Whether tensors are being skipped.
bool allocations_are_sampled(void);

// Empties the table of tensors. No hook may be running.
void allocations_forget(void);
