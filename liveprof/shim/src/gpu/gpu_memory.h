// What a GPU's allocator reports besides tensors: the size of its pool, and running out of memory.
#pragma once

#include "wire/batch.h"
#include "wire/devices.h"

bool gpu_memory_init(void);
void gpu_memory_forget(void);

// These two are for hooks.
void gpu_memory_note_pool(uint8_t device, uint64_t allocated, uint64_t reserved);
// This adds up the live tensors at once, since the exception that follows will free many of them.
void gpu_memory_ran_out(uint8_t device, uint64_t requested);

bool gpu_memory_is_known(uint8_t device);
void gpu_memory_write_pools(struct batch *batch);
// Reports the first out-of-memory failure since the last tick, if there was one.
void gpu_memory_write_failure(struct batch *batch);
