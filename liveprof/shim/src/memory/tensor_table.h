// Every live tensor, by address, shared by all threads without a lock.
//
// One thread may free what another allocated, so this table, not any per-thread record, is the
// truth. Hooks insert after the allocation and erase before the free. The allocator therefore
// guarantees that no two threads ever work on the same address at once.
#pragma once

#include "record/buffers/tensor.h"

#define TENSOR_SLOTS (510u * 1024)

// The table lasts for one epoch. A hook that uses it must hold a thread buffer or pin the epoch:
// see `record/threads.h`.
bool tensor_table_create(void);
void tensor_table_destroy(void);

// Returns false if there is no room.
bool tensor_table_insert(const struct tensor *tensor);
// A quick filter, which any hook may call at any time. False means that the address is not there.
bool tensor_table_may_have(uint64_t address);
// Returns false if the address is not in the table.
bool tensor_table_remove(uint64_t address, struct tensor *removed);
// Does nothing to a tensor that is older than `allocated_since`.
void tensor_table_set_shape(uint64_t address, uint64_t allocated_since, struct shape shape);

// A scan may run beside the hooks. No slot from this index on has ever been used.
uint32_t tensor_table_extent(void);
// Returns false if the slot is empty, or changed while it was read.
bool tensor_table_read(uint32_t slot, struct tensor *tensor);
