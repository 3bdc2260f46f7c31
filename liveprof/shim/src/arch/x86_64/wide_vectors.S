// Saves the upper halves of the vector registers around a call. See `arch/hooked_call.h`.

#include "arch/x86_64/macros.inc"

#define UPPER_HALVES    0x44                            // Of the ymm and the zmm registers.
#define XSAVE_SIZE      2688
#define XSAVE_HEADER    512

begin_function arch_call_keeping_wide_vectors
    push_frame
    sub rsp, XSAVE_SIZE
    and rsp, -64
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7                      // xrstor faults on a header with garbage.
    mov qword ptr [rsp + XSAVE_HEADER + 8 * \n], 0
    .endr
    mov eax, UPPER_HALVES
    xor edx, edx
    xsave [rsp]
    call rsi
    mov ecx, eax
    mov eax, UPPER_HALVES
    xor edx, edx
    xrstor [rsp]
    mov eax, ecx
    pop_frame
    ret
    .cfi_endproc

    .section .note.GNU-stack, "", @progbits
