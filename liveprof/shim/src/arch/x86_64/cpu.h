// The x86-64 side of `arch/cpu.h`.
#pragma once

#include <elf.h>

#define MIN_PAGE_BYTES 4096
#define MAX_PAGE_BYTES 4096
#define RELOCATION_JUMP_SLOT R_X86_64_JUMP_SLOT
#define RELOCATION_GLOB_DAT R_X86_64_GLOB_DAT

// The address of a returned object is passed as the first argument, so no thunk is needed.
#define DEFINE_CXX_ENTRY(function)
#define CXX_ENTRY(function) (function)
#define CXX_CALL(function, result, ...) (function)(result, __VA_ARGS__)

static inline size_t arch_page_bytes(void) {
    return MIN_PAGE_BYTES;
}

// This processor keeps loads in their order.
static inline void arch_order_loads(void) {
}

static inline uint64_t arch_cycles(void) {
    return __builtin_ia32_rdtsc();
}

static inline long arch_syscall(long number, long first, long second, long third, long fourth) {
    register long r10 __asm__("r10") = fourth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10)
                     : "rcx", "r11", "memory");
    return number;
}

static inline void arch_copy(void *to, const void *from, size_t size) {
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}
