// The x86-64 side of `arch/bootstrap.h`.

#include "arch/bootstrap.h"

#define SYS_CLOSE       3
#define SYS_PWRITE      18
#define SYS_GETPID      39

    .intel_syntax noprefix
    .section .rodata
    .globl liveprof_bootstrap
    .type liveprof_bootstrap, @object
liveprof_bootstrap:

// Runs in the borrowed thread, whose registers the injector, or else the signal frame that this
// returns into, will restore. So only errno needs saving.
.Lpage:
    sub rsp, 72                                 // A pthread_t, then its attributes.
    call qword ptr [rip + .Lpage + ERRNO_LOCATION]
    mov rbx, rax
    mov r12d, [rbx]

    lea rdi, [rsp + 8]
    call qword ptr [rip + .Lpage + ATTR_INIT]
    lea rdi, [rsp + 8]
    mov rsi, [rip + .Lpage + STACK_SIZE]
    call qword ptr [rip + .Lpage + ATTR_STACK_SIZE]

    mov rdi, rsp
    lea rsi, [rsp + 8]
    lea rdx, [rip + .Lnew_thread]
    xor ecx, ecx
    call qword ptr [rip + .Lpage + PTHREAD_CREATE]
    mov [rbx], r12d

    mov edi, eax                                // A harmless system call from this page tells the
    mov eax, SYS_GETPID                         // injector that we are done, and carries the result.
    syscall                                     // A breakpoint would kill a target whose injector
    add rsp, 72                                 // has died.
    ret

// Runs in the new thread, which holds no lock and so can call dlopen.
.Lnew_thread:
    push rbx
    call qword ptr [rip + .Lpage + PTHREAD_SELF]
    mov rdi, rax
    call qword ptr [rip + .Lpage + PTHREAD_DETACH]

    lea rdi, [rip + .Lpage + LIBRARY_PATH]
    mov rsi, [rip + .Lpage + DLOPEN_FLAGS]
    call qword ptr [rip + .Lpage + DLOPEN]
    mov rbx, rax
    test rax, rax
    jz .Lloader_failed

    mov rdi, rax
    lea rsi, [rip + .Lpage + ENTRY_NAME]
    call qword ptr [rip + .Lpage + DLSYM]
    test rax, rax
    jz .Lloader_failed

    mov rdi, [rip + .Lpage + STACK_SIZE]
    call rax
    jmp .Lend

.Lloader_failed:
    mov rax, [rip + .Lpage + DLERROR]
    test rax, rax
    jz .Lno_reason
    call rax
    test rax, rax
    jnz .Lreport
.Lno_reason:
    lea rax, [rip + .Lunknown_reason]

// Appends the string in rax to the library's file, where the injector is looking for it.
.Lreport:
    mov rsi, rax
    xor edx, edx
.Lmeasure:
    inc rdx
    cmp byte ptr [rsi + rdx - 1], 0
    jne .Lmeasure
    mov rdi, [rip + .Lpage + LIBRARY_FD]
    mov r10, [rip + .Lpage + LIBRARY_SIZE]
    mov eax, SYS_PWRITE
    syscall

    test rbx, rbx                               // A loaded library keeps its descriptor for ever, or
    jnz .Lend                                   // a later dlopen of that path would return it.
    mov eax, SYS_CLOSE
    syscall

.Lend:
    xor eax, eax
    pop rbx
    ret

.Lunknown_reason:
    .asciz "dlopen failed"

    .size liveprof_bootstrap, . - .Lpage
    .section .note.GNU-stack, "", @progbits
