// The trampoline's callbacks: what happens when a hooked function is entered, returns or throws.
#pragma once

#include "arch/hooked_call.h"

// Sets `original` and `stack_bytes`. If it returns false, the trampoline jumps to the function, and
// neither of the other callbacks follows.
bool hooked_call_enter(struct hooked_call *call);
void hooked_call_leave(struct hooked_call *call);
// The trampoline's personality routine, which an unwinder calls as an exception passes.
int hooked_call_unwind(int version, int actions, uint64_t kind, const void *exception,
                       const uintptr_t *context);
