// The aarch64 trampoline, which stands between a caller and a function of any signature. The file
// that includes this one names its stubs, STUBS, and its callbacks: ON_ENTER, ON_LEAVE and ON_UNWIND.
//
// It is a real frame with unwind information, so exceptions and debuggers see a plain call. The
// price is that arguments on the stack must be copied, without knowing how many.

#include "arch/aarch64/macros.inc"
#include "arch/hooked_call.h"

// These are offsets from sp. The copied arguments lie below them.
#define VECTORS         COPIED_STACK
#define CALL            (VECTORS + SAVED_VECTORS_SIZE)
#define RESULT          (CALL + 64)                     // Until the call, it holds x8.
#define HOOK            (CALL + 80)
#define ORIGINAL        (CALL + 88)
#define STACK_BYTES     (CALL + 96)
#define LOCALS_SIZE     (CALL + HOOKED_CALL_SIZE)
#define PCREL_SDATA4    0x1b

// Takes `stp` to save the registers that may hold arguments, or `ldp` to load them.
.macro move_arguments instruction
    \instruction x0, x1, [sp, CALL]
    \instruction x2, x3, [sp, CALL + 16]
    \instruction x4, x5, [sp, CALL + 32]
    \instruction x6, x7, [sp, CALL + 48]
    \instruction x8, x18, [sp, RESULT]                  // For a returned object, a nested function.
    \instruction q0, q1, [sp, VECTORS]
    \instruction q2, q3, [sp, VECTORS + 32]
    \instruction q4, q5, [sp, VECTORS + 64]
    \instruction q6, q7, [sp, VECTORS + 96]
.endm

.macro move_results instruction
    \instruction x0, x1, [sp, RESULT]
    \instruction q0, q1, [sp, VECTORS]
    \instruction q2, q3, [sp, VECTORS + 32]
.endm

    .type trampoline, %function
    .balign 64
trampoline:
    .cfi_startproc
    .cfi_personality PCREL_SDATA4, ON_UNWIND
    push_frame FRAME_RECORD_SIZE
    sub sp, sp, LOCALS_SIZE
    move_arguments stp
    str x17, [sp, HOOK]

    dmb ishld                                           // See arch_order_loads().
    add x0, sp, CALL
    bl ON_ENTER
    ldr x16, [sp, ORIGINAL]                             // A guarded page accepts a jump through x16.
    tbnz w0, 0, .Lwrap
    move_arguments ldp
    .cfi_remember_state
    pop_frame FRAME_RECORD_SIZE
    br x16
    .cfi_restore_state

.Lwrap:
    ldr x9, [sp, STACK_BYTES]                           // Like the stack, it is a multiple of 16.
    add x10, x29, FRAME_RECORD_SIZE
    cbz x9, .Lcall
.Lcopy:
    sub x9, x9, 16
    ldr q0, [x10, x9]
    str q0, [sp, x9]
    cbnz x9, .Lcopy
.Lcall:
    move_arguments ldp
    blr x16

    move_results stp
    add x0, sp, CALL
    bl ON_LEAVE
    move_results ldp
    pop_frame FRAME_RECORD_SIZE
    ret
    .cfi_endproc

// Hooked slots point at these stubs. They are assembled in advance, because a target may forbid
// code that is made at run time.
begin_function STUBS
    .set .Lhook, 0
    .rept MAX_FUNCTION_HOOKS
    .balign STUB_SIZE
    mov x17, .Lhook                                     // No call may rely on this register.
    b trampoline
    .set .Lhook, .Lhook + 1
    .endr
    .cfi_endproc
