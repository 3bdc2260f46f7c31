// Zeroed memory straight from the kernel. A page costs nothing until it is written, and getting
// one takes no lock of the target's allocator, so hooks may do it.
#pragma once

#include "arch/cpu.h"
#include "base/common.h"

#define PAGE_START(address) ((uintptr_t)(address) & ~(uintptr_t)(PAGE_BYTES - 1))

// False under a limit on memory that the program could need all of. See `target/preflight.py`.
bool pages_have_room(void);

// Returns NULL if the kernel refuses.
void *pages_reserve(size_t size);
// From any thread. Returns what `pointer` points at, which is reserved first if that is NULL.
void *pages_reserve_once(void **pointer, size_t size);
// Gives the addresses back too. A hook may be late, so what hooks use needs `threads_stop()` first.
void pages_release(void *start, size_t size);

// Zeroes reserved memory and hands its pages back to the kernel.
void pages_clear(void *start, size_t size);
