// Says what the processor can do.

#include "arch/cpu.h"
#include "arch/hooked_call.h"

// The architecture requires that of its system counter.
bool arch_cycles_are_steady(void) {
    return true;
}

// The trampoline saves all that the usual calling convention uses. A function that takes or keeps
// more, as with SVE, has a mark in its library's symbol table, and is never hooked.
bool arch_has_wide_vectors(void) {
    return false;
}

bool arch_call_keeping_wide_vectors(struct hooked_call *call,
                                    bool (*function)(struct hooked_call *)) {
    return function(call);
}
