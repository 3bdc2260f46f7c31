// Assembler macros for functions that have unwind information.

    .intel_syntax noprefix
    .text

.macro begin_function name
    .globl \name
    .hidden \name
    .type \name, @function
    .balign 16
\name:
    .cfi_startproc
.endm

.macro push_frame
    push rbp
    .cfi_def_cfa_offset 16
    .cfi_offset rbp, -16
    mov rbp, rsp
    .cfi_def_cfa_register rbp
.endm

.macro pop_frame
    leave
    .cfi_def_cfa rsp, 8
.endm
