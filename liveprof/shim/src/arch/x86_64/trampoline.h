// What `trampoline.S` and the C agree on.
#pragma once

#define MAX_FUNCTION_HOOKS 4096
#define STUB_SIZE 16
#define COPIED_STACK 256
#define HOOKED_CALL_SIZE 128
#define SAVED_VECTORS_SIZE (8 * 16)
#define STACK_ALIGNMENT 64  // As a vector on the stack would need.

#ifndef __ASSEMBLER__

#include "base/common.h"

#define REGISTER_ARGUMENTS 6

// Lives in the trampoline's frame.
struct hooked_call {
    uint64_t arguments[REGISTER_ARGUMENTS];  // The function gets them as they are after entering.
    uint64_t result;
    uint64_t other_result;
    uint64_t hook;
    void *original;
    uint64_t stack_bytes;  // How many to copy for the function: all but at the top of a stack.
    uint64_t scratch[5];
};

_Static_assert(sizeof(struct hooked_call) == HOOKED_CALL_SIZE, "the trampoline's frame");

extern const char trampoline_stubs[MAX_FUNCTION_HOOKS][STUB_SIZE];

// libc's string functions clear the upper halves of the vector registers, where an argument or a
// result may be. Needs a CPU with AVX.
bool call_keeping_wide_vectors(struct hooked_call *call, bool (*function)(struct hooked_call *));

// Sets `original` and `stack_bytes`. If it returns false, the trampoline steps out of the way and
// we hear no more.
bool hooked_call_enter(struct hooked_call *call);
void hooked_call_leave(struct hooked_call *call);
// The trampoline's personality routine.
int hooked_call_unwind(int version, int actions, uint64_t kind, const void *exception,
                       const uintptr_t *context);

#endif
