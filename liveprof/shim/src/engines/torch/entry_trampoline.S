// Assembles the port's trampoline a second time, with the callbacks of `entries.h`.

#include "arch/port.h"

#define STUBS entry_stubs
#define ON_ENTER entry_enter
#define ON_LEAVE entry_leave
#define ON_UNWIND entry_unwind

#include ARCH_FILE(trampoline.inc)

    .section .note.GNU-stack, "", %progbits
