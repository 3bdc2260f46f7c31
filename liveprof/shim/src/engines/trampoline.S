// Assembles the port's trampoline, with the callbacks of `hooked_calls.h`.

#include "arch/port.h"

#define STUBS trampoline_stubs
#define ON_ENTER hooked_call_enter
#define ON_LEAVE hooked_call_leave
#define ON_UNWIND hooked_call_unwind

#include ARCH_FILE(trampoline.inc)

    .section .note.GNU-stack, "", %progbits
