// The aarch64 side of `arch/hooked_call.h`. `trampoline.inc` uses the offsets of these fields.
#pragma once

#define STUB_SIZE 8
#define REGISTER_ARGUMENTS 8
#define COPIED_STACK 256
#define SHORT_STACK 96
#define UNWIND_CONTEXT_WORDS 99  // Enough for both libgcc's unwinder and LLVM's.

#define HOOKED_CALL_SIZE 144
#define SAVED_VECTORS_SIZE (8 * 16)
#define FRAME_RECORD_SIZE 16  // The caller's frame pointer, and the return address.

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
    return (uintptr_t)(call + 1) + FRAME_RECORD_SIZE;
}

static inline uintptr_t arch_stack_pointer(const struct hooked_call *call) {
    return (uintptr_t)call - SAVED_VECTORS_SIZE - COPIED_STACK;
}

#endif
