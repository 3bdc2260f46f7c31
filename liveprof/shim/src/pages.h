// Zeroed memory straight from the kernel. A page costs nothing until it is written, and getting
// one takes no lock of the target's allocator, so hooks may do it.
#pragma once

#include "common.h"

#define PAGE_BYTES 4096
#define PAGE_START(address) ((uintptr_t)(address) & ~(uintptr_t)(PAGE_BYTES - 1))

// Returns NULL if the kernel refuses. What a hook uses is never unmapped: it may be late.
void *pages_reserve(size_t size);

// Zeroes reserved memory and hands its pages back to the kernel.
void pages_clear(void *start, size_t size);
