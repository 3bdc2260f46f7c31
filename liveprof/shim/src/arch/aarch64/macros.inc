// Assembler macros for functions that have unwind information.

    .text

.macro begin_function name
    .globl \name
    .hidden \name
    .type \name, %function
    .balign 16
\name:
    .cfi_startproc
.endm

.macro push_frame size
    stp x29, x30, [sp, -\size]!
    mov x29, sp
    .cfi_def_cfa x29, \size
    .cfi_offset x29, -\size
    .cfi_offset x30, 8 - \size
.endm

.macro pop_frame size
    mov sp, x29
    ldp x29, x30, [sp], \size
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
.endm
