// The x86-64 trampoline, which stands between a caller and a function of any signature. The file
// that includes this one names its stubs, STUBS, and its callbacks: ON_ENTER, ON_LEAVE and ON_UNWIND.
//
// It is a real frame with unwind information, so exceptions, debuggers and shadow stacks all see a
// plain call. The price is that arguments on the stack must be copied, without knowing how many.

#include "arch/hooked_call.h"
#include "arch/x86_64/macros.inc"

// The first two are offsets from rbp.
#define VECTORS         (-HOOKED_CALL_SIZE - SAVED_VECTORS_SIZE)
#define CALL            (-HOOKED_CALL_SIZE)
#define ARGUMENT(index) (CALL + 8 * (index))
#define SAVED_RAX       (CALL + 48)
#define SAVED_R10       (CALL + 56)
#define HOOK            (CALL + 64)
#define ORIGINAL        (CALL + 72)
#define STACK_BYTES     (CALL + 80)
#define PCREL_SDATA4    0x1b

.macro load_arguments
    mov rdi, [rbp + ARGUMENT(0)]
    mov rsi, [rbp + ARGUMENT(1)]
    mov rdx, [rbp + ARGUMENT(2)]
    mov rcx, [rbp + ARGUMENT(3)]
    mov r8, [rbp + ARGUMENT(4)]
    mov r9, [rbp + ARGUMENT(5)]
    mov rax, [rbp + SAVED_RAX]
    mov r10, [rbp + SAVED_R10]
    mov r11, [rbp + ORIGINAL]
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movaps xmm\n, [rbp + VECTORS + 16 * \n]
    .endr
.endm

.macro copy_stack parts:vararg
    .irp n, \parts
    movups xmm8, [rbp + 16 + 16 * \n]
    movaps [rsp + 16 * \n], xmm8
    .endr
.endm

    .type trampoline, @function
    .balign 64
trampoline:
    .cfi_startproc
    .cfi_personality PCREL_SDATA4, ON_UNWIND
    push_frame
    sub rsp, COPIED_STACK - VECTORS
    and rsp, -STACK_ALIGNMENT
    mov [rbp + ARGUMENT(0)], rdi
    mov [rbp + ARGUMENT(1)], rsi
    mov [rbp + ARGUMENT(2)], rdx
    mov [rbp + ARGUMENT(3)], rcx
    mov [rbp + ARGUMENT(4)], r8
    mov [rbp + ARGUMENT(5)], r9
    mov [rbp + SAVED_RAX], rax                          // How many vectors a variadic call has.
    mov [rbp + SAVED_R10], r10                          // The chain of a nested function.
    mov [rbp + HOOK], r11
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movaps [rbp + VECTORS + 16 * \n], xmm\n
    .endr

    lea rdi, [rbp + CALL]
    call ON_ENTER
    test al, al
    jnz .Lwrap
    load_arguments
    .cfi_remember_state
    pop_frame
    jmp r11
    .cfi_restore_state

.Lwrap:
    mov rcx, [rbp + STACK_BYTES]
    cmp ecx, SHORT_STACK
    jne .Lcopy_more
.Lcopy_short:
    copy_stack 0, 1, 2, 3, 4, 5
.Lcall:
    load_arguments
    call r11

    mov [rbp + SAVED_RAX], rax                          // A long double stays in st0, which our
    mov [rbp + SAVED_R10], rdx                          // code never touches.
    movaps [rbp + VECTORS], xmm0
    movaps [rbp + VECTORS + 16], xmm1
    lea rdi, [rbp + CALL]
    call ON_LEAVE
    mov rax, [rbp + SAVED_RAX]
    mov rdx, [rbp + SAVED_R10]
    movaps xmm0, [rbp + VECTORS]
    movaps xmm1, [rbp + VECTORS + 16]
    .cfi_remember_state
    pop_frame
    ret
    .cfi_restore_state

.Lcopy_more:
    cmp ecx, COPIED_STACK
    jne .Lcopy_bytes
    copy_stack 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    jmp .Lcopy_short
.Lcopy_bytes:
    lea rsi, [rbp + 16]
    mov rdi, rsp
    rep movsb
    jmp .Lcall
    .cfi_endproc

// Hooked slots point at these stubs. They are assembled in advance, because a target may forbid
// code that is made at run time.
begin_function STUBS
    .set .Lhook, 0
    .rept MAX_FUNCTION_HOOKS
    .balign STUB_SIZE
    endbr64
    .byte 0x41, 0xbb                                    // mov r11d, which no call may rely on.
    .long .Lhook
    jmp trampoline
    .set .Lhook, .Lhook + 1
    .endr
    .cfi_endproc
