// The trampoline's stack frame, which holds one call of a hooked function.
//
// A port provides the trampoline as `trampoline.inc`, which `engines/` assembles twice. Its
// `hooked_call.h` defines:
//
//   STUB_SIZE              The size of the stub that leads one hook into the trampoline.
//   REGISTER_ARGUMENTS     How many integer arguments are passed in registers.
//   COPIED_STACK           How many bytes of arguments on the stack the trampoline passes on.
//   SHORT_STACK            A smaller number of them, which it is also quick to copy.
//   UNWIND_CONTEXT_WORDS   How many words of an unwinder's context reach its stack pointer.
//
// It also defines `struct hooked_call`, with at least these fields:
//
//   arguments[]   The hooked function gets them as they are after the enter callback.
//   result        The integer result, for the leave callback.
//   hook          The index of the stub that was called.
//   original      The function to call. The enter callback sets it.
//   stack_bytes   How many bytes of the stack to copy. The enter callback sets it.
//   scratch[5]    Free for the callbacks to use.
#pragma once

#include "arch/port.h"

#define MAX_FUNCTION_HOOKS 4096

#ifndef __ASSEMBLER__

#include <stdbool.h>
#include <stdint.h>

struct hooked_call;

// The address of the first argument that the caller passed on the stack.
static inline uintptr_t arch_stack_arguments(const struct hooked_call *call);
// The trampoline's stack pointer while the hooked function runs.
static inline uintptr_t arch_stack_pointer(const struct hooked_call *call);

// Whether the vector registers are wider than the part that the trampoline saves.
bool arch_has_wide_vectors(void);
// Saves the rest of them around `function`. They may hold an argument or a result, and libc's
// string functions clear them. Only call it if arch_has_wide_vectors().
bool arch_call_keeping_wide_vectors(struct hooked_call *call,
                                    bool (*function)(struct hooked_call *));

#endif

#include ARCH_FILE(hooked_call.h)

#ifndef __ASSEMBLER__

#define UNWIND_CLEANUP_PHASE 2
#define UNWIND_CONTINUE 8

// Whether an unwinder is at this call's frame. We cannot ask it, since the target may have several,
// linked into its libraries. But each keeps the frame's stack pointer near the start of its
// context. The other stack addresses there lie deeper, so the outermost match is the right one.
static inline bool hooked_call_is_unwound(const struct hooked_call *call,
                                          const uintptr_t *context) {
    for (unsigned word = 0; word < UNWIND_CONTEXT_WORDS; word++)
        if (context[word] == arch_stack_pointer(call)) return true;
    return false;
}

#endif
