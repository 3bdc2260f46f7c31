// Zeroed memory straight from the kernel. A page costs nothing until it is written, and getting
// one takes no lock of the target's allocator, so hooks may do it.
#pragma once

#include "arch/cpu.h"
#include "base/common.h"

#define PAGE_START(address) ((uintptr_t)(address) & -arch_page_bytes())

// Returns false if the program is near a limit on memory. See `attach/checks/preflight.py`.
bool pages_have_room(void);

// Returns NULL if the kernel refuses.
void *pages_reserve(size_t size);
// Any thread may call this. Returns `*pointer`, after reserving it if it is NULL.
void *pages_reserve_once(void **pointer, size_t size);
// Unmaps the memory. If hooks use it, call threads_stop() first, since one may still be running.
void pages_release(void *start, size_t size);

// Puts zeroed private memory in the place of a mapping. Other threads may be using it meanwhile.
void pages_replace(void *start, size_t size);
// Makes the pages that hold this memory read as zeros in any forked child, where the kernel can.
void pages_wipe_on_fork(void *start, size_t size);

// Zeroes reserved memory and hands its pages back to the kernel.
void pages_clear(void *start, size_t size);

// Whether the page with this address can be read. It takes a system call.
bool is_readable(const void *address);
