// The aarch64 side of `arch/bootstrap.h`.

#include "arch/bootstrap.h"

#define SYS_CLOSE       57
#define SYS_PWRITE      68
#define SYS_GETPID      172

#define THREAD          0                       // These two are offsets from sp.
#define ATTRIBUTES      16
#define LOCALS_SIZE     96

.macro call_from_table function
    ldr x16, .Lpage + \function
    blr x16
.endm

    .section .rodata
    .globl liveprof_bootstrap
    .type liveprof_bootstrap, %object
    .balign 8
liveprof_bootstrap:

// Runs in the borrowed thread, whose registers the injector, or else the signal frame that this
// returns into, will restore. So only errno needs saving.
.Lpage:
    mov x21, x30
    sub sp, sp, LOCALS_SIZE
    call_from_table ERRNO_LOCATION
    mov x19, x0
    ldr w20, [x19]

    add x0, sp, ATTRIBUTES
    call_from_table ATTR_INIT
    add x0, sp, ATTRIBUTES
    ldr x1, .Lpage + STACK_SIZE
    call_from_table ATTR_STACK_SIZE

    add x0, sp, THREAD
    add x1, sp, ATTRIBUTES
    adr x2, .Lnew_thread
    mov x3, 0
    call_from_table PTHREAD_CREATE
    str w20, [x19]

    mov w0, w0                                  // A harmless system call from this page tells the
    mov x8, SYS_GETPID                          // injector that we are done, and carries the result.
    svc 0                                       // A breakpoint would kill a target whose injector
    add sp, sp, LOCALS_SIZE                     // has died.
    ret x21

// Runs in the new thread, which holds no lock and so can call dlopen.
.Lnew_thread:
    stp x19, x30, [sp, -16]!
    call_from_table PTHREAD_SELF
    call_from_table PTHREAD_DETACH

    adr x0, .Lpage + LIBRARY_PATH
    ldr x1, .Lpage + DLOPEN_FLAGS
    call_from_table DLOPEN
    mov x19, x0
    cbz x0, .Lloader_failed

    adr x1, .Lpage + ENTRY_NAME
    call_from_table DLSYM
    cbz x0, .Lloader_failed

    mov x16, x0
    ldr x0, .Lpage + STACK_SIZE
    blr x16
    b .Lend

.Lloader_failed:
    ldr x16, .Lpage + DLERROR
    cbz x16, .Lno_reason
    blr x16
    cbnz x0, .Lreport
.Lno_reason:
    adr x0, .Lunknown_reason

// Appends the string in x0 to the library's file, where the injector is looking for it.
.Lreport:
    mov x1, x0
    mov x2, 0
.Lmeasure:
    ldrb w9, [x1, x2]
    add x2, x2, 1
    cbnz w9, .Lmeasure
    ldr x0, .Lpage + LIBRARY_FD
    ldr x3, .Lpage + LIBRARY_SIZE
    mov x8, SYS_PWRITE
    svc 0

    cbnz x19, .Lend                             // A loaded library keeps its descriptor for ever, or
    ldr x0, .Lpage + LIBRARY_FD                 // a later dlopen of that path would return it.
    mov x8, SYS_CLOSE
    svc 0

.Lend:
    mov x0, 0
    ldp x19, x30, [sp], 16
    ret

.Lunknown_reason:
    .asciz "dlopen failed"

    .size liveprof_bootstrap, . - .Lpage
    .section .note.GNU-stack, "", %progbits
