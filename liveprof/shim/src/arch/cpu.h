// What the shim needs of a processor and its ABI. Besides these functions, a port's `cpu.h`
// defines:
//
//   MIN_PAGE_BYTES, MAX_PAGE_BYTES    The sizes that a kernel may give to its pages.
//   RELOCATION_JUMP_SLOT, _GLOB_DAT   The ELF relocation types of PLT and GOT entries.
//
// A C++ function that returns an object gets the address for it in a hidden argument. The shim
// writes such a function as `void **function(void **result, ...)`, and these macros adapt that:
//
//   DEFINE_CXX_ENTRY(function)        Stands after the function, and defines any thunk it needs.
//   CXX_ENTRY(function)               The address at which C++ can call it.
//   CXX_CALL(function, result, ...)   Calls a C++ function that returns an object.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "arch/port.h"

static inline size_t arch_page_bytes(void);

// A hook calls this before it reads what was prepared for it. Its caller has loaded the hook's
// address from a slot with no barrier, so a processor may otherwise do the later loads first.
static inline void arch_order_loads(void);

// Reads the processor's cycle counter, without a system call.
static inline uint64_t arch_cycles(void);
// Whether that counter runs at one rate, whatever the core's frequency or sleep state.
bool arch_cycles_are_steady(void);

// Returns the kernel's own result, which is a negated error number on failure. It leaves errno
// alone.
static inline long arch_syscall(long number, long first, long second, long third, long fourth);

// Copies memory without calling memcpy(), which a sanitizer in the target would intercept.
static inline void arch_copy(void *to, const void *from, size_t size);

#include ARCH_FILE(cpu.h)
