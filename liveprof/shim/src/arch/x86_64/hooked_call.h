// The x86-64 side of `arch/hooked_call.h`. `trampoline.inc` uses the offsets of these fields.
#pragma once

#define STUB_SIZE 16
#define REGISTER_ARGUMENTS 6
#define COPIED_STACK 256
#define SHORT_STACK 96
#define UNWIND_CONTEXT_WORDS 19  // Enough for both libgcc's unwinder and LLVM's.

#define HOOKED_CALL_SIZE 128
#define SAVED_VECTORS_SIZE (8 * 16)
#define STACK_ALIGNMENT 64  // An AVX-512 vector on the stack needs this.

#ifndef __ASSEMBLER__

struct hooked_call {
    uint64_t arguments[REGISTER_ARGUMENTS];
    uint64_t result;
    uint64_t other_result;
    uint64_t hook;
    void *original;
    uint64_t stack_bytes;
    uint64_t scratch[5];
};

_Static_assert(sizeof(struct hooked_call) == HOOKED_CALL_SIZE, "the trampoline's frame");

static inline uintptr_t arch_stack_arguments(const struct hooked_call *call) {
    return (uintptr_t)(call + 1) +
           2 * sizeof(void *);  // Past the saved rbp and the return address.
}

static inline uintptr_t arch_stack_pointer(const struct hooked_call *call) {
    return ((uintptr_t)call - SAVED_VECTORS_SIZE - COPIED_STACK) & -STACK_ALIGNMENT;
}

#endif
