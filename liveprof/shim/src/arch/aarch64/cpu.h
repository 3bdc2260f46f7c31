// The aarch64 side of `arch/cpu.h`.
#pragma once

#include <elf.h>
#include <unistd.h>

#define MIN_PAGE_BYTES 4096
#define MAX_PAGE_BYTES 65536
#define RELOCATION_JUMP_SLOT R_AARCH64_JUMP_SLOT
#define RELOCATION_GLOB_DAT R_AARCH64_GLOB_DAT

// The address of a returned object is passed in x8, which C cannot name. So a thunk moves it in
// front of the other arguments, of which there may be 7. It jumps, and so leaves no frame.
#define DEFINE_CXX_ENTRY(function)                                             \
    __attribute__((naked)) static void function##_from_cxx(void) {             \
        __asm__(                                                               \
            "mov x7, x6\n mov x6, x5\n mov x5, x4\n mov x4, x3\n mov x3, x2\n" \
            "mov x2, x1\n mov x1, x0\n mov x0, x8\n b %0" ::"S"(function));    \
    }
#define CXX_ENTRY(function) ((__typeof__(&function))function##_from_cxx)

// The other way round. It passes on up to 7 arguments.
void **arch_call_cxx(void **result, void *function, ...);
#define CXX_CALL(function, result, ...) arch_call_cxx(result, (void *)(function), __VA_ARGS__)

static inline size_t arch_page_bytes(void) {
    return (size_t)getpagesize();
}

static inline uint64_t arch_cycles(void) {
    uint64_t count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
}

static inline void arch_order_loads(void) {
    __asm__ volatile("dmb ishld" : : : "memory");
}

static inline long arch_syscall(long number, long first, long second, long third, long fourth) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = first, x1 __asm__("x1") = second,
                     x2 __asm__("x2") = third, x3 __asm__("x3") = fourth;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
}

static inline void arch_copy(void *to, const void *from, size_t size) {
    uint8_t *next = to;
    const volatile uint8_t *source = from;
    while (size--) *next++ = *source++;
}
