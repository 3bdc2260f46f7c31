// Calls a C++ function that returns an object. See `cpu.h`.

#include "arch/aarch64/macros.inc"

begin_function arch_call_cxx
    push_frame 32
    str x0, [x29, 16]
    mov x8, x0
    mov x16, x1
    mov x0, x2
    mov x1, x3
    mov x2, x4
    mov x3, x5
    mov x4, x6
    mov x5, x7
    ldr x6, [x29, 32]                           // If the caller passed fewer, this is not used.
    blr x16
    ldr x0, [x29, 16]
    pop_frame 32
    ret
    .cfi_endproc

    .section .note.GNU-stack, "", %progbits
