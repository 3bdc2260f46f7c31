// What can be read of glibc's malloc from outside, without its locks.
#pragma once

#include "walk.h"

// The size of the chunk at this address. Under another allocator, the result means nothing.
uint64_t malloc_size_of(uint64_t address);
void malloc_charge_free_chunks(uint64_t bins);
void malloc_charge_stray_storages(uint32_t node);
void malloc_charge_stray_storages_in(uint32_t node, uint64_t page);
