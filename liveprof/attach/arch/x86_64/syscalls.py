"""Numbers of x86-64 system calls, and what a thread stopped in one is doing."""

import errno
from enum import IntEnum

from liveprof.attach.arch.x86_64.ptrace import Registers


class Syscall(IntEnum):
    READ = 0
    WRITE = 1
    OPEN = 2
    CLOSE = 3
    STAT = 4
    FSTAT = 5
    POLL = 7
    MMAP = 9
    MPROTECT = 10
    MUNMAP = 11
    BRK = 12
    RT_SIGACTION = 13
    RT_SIGPROCMASK = 14
    RT_SIGRETURN = 15
    PREAD = 17
    PWRITE = 18
    READV = 19
    WRITEV = 20
    SELECT = 23
    MREMAP = 25
    MADVISE = 28
    PAUSE = 34
    NANOSLEEP = 35
    GETPID = 39
    SOCKET = 41
    CONNECT = 42
    ACCEPT = 43
    SENDTO = 44
    RECVFROM = 45
    SENDMSG = 46
    RECVMSG = 47
    BIND = 49
    LISTEN = 50
    GETSOCKNAME = 51
    SOCKETPAIR = 53
    GETSOCKOPT = 55
    CLONE = 56
    EXIT = 60
    WAIT4 = 61
    SEMOP = 65
    FCNTL = 72
    MKDIR = 83
    RMDIR = 84
    UNLINK = 87
    READLINK = 89
    CHMOD = 90
    GETRLIMIT = 97
    SYSINFO = 99
    GETEUID = 107
    RT_SIGTIMEDWAIT = 128
    RT_SIGSUSPEND = 130
    PRCTL = 157
    GETTID = 186
    FUTEX = 202
    SCHED_GETAFFINITY = 204
    IO_GETEVENTS = 208
    RESTART_SYSCALL = 219
    SEMTIMEDOP = 220
    CLOCK_GETTIME = 228
    CLOCK_NANOSLEEP = 230
    EPOLL_WAIT = 232
    TGKILL = 234
    WAITID = 247
    OPENAT = 257
    NEWFSTATAT = 262
    PSELECT = 270
    PPOLL = 271
    SET_ROBUST_LIST = 273
    EPOLL_PWAIT = 281
    ACCEPT4 = 288
    RECVMMSG = 299
    PRLIMIT = 302
    SENDMMSG = 307
    GETRANDOM = 318
    MEMFD_CREATE = 319
    RSEQ = 334
    IO_URING_ENTER = 426
    PIDFD_OPEN = 434
    CLONE3 = 435
    PIDFD_GETFD = 438
    EPOLL_PWAIT2 = 441


def _calls(names: str) -> frozenset[int]:
    return frozenset(Syscall[name.upper()] for name in names.split())


# Waiting for the outside world. Not just any call: malloc makes some while it holds its lock.
_WAITS = _calls("""
    read readv poll ppoll select pselect pause nanosleep clock_nanosleep restart_syscall accept
    accept4 recvfrom recvmsg wait4 waitid epoll_wait epoll_pwait epoll_pwait2 rt_sigtimedwait
    rt_sigsuspend
""")

# A mere stop makes these fail with EINTR, though no handler ran. See signal(7).
_BROKEN_BY_A_STOP = _calls("""
    read readv write writev accept accept4 connect recvfrom recvmsg recvmmsg sendto sendmsg
    sendmmsg epoll_wait epoll_pwait epoll_pwait2 rt_sigtimedwait semop semtimedop io_getevents
    io_uring_enter
""")

_TRANSFERS = _calls("read readv recvfrom recvmsg recvmmsg write writev sendto sendmsg sendmmsg")

# All that loading and running the shim may call, with any glibc. A test checks it against a trace.
NEEDED_BY_THE_SHIM = _calls("""
    read open openat close stat fstat newfstatat pread pwrite mmap mprotect munmap mremap madvise
    brk rt_sigprocmask rt_sigreturn poll nanosleep clock_nanosleep clock_gettime getpid gettid
    geteuid socket socketpair bind listen accept4 getsockname getsockopt sendto recvfrom clone
    clone3 exit fcntl mkdir rmdir unlink chmod prctl futex set_robust_list rseq getrandom
    memfd_create rt_sigaction sendmsg readlink getrlimit prlimit tgkill sysinfo sched_getaffinity
""")

_FUTEX_COMMAND_MASK = 0x7F
_FUTEX_WAIT, _FUTEX_WAIT_BITSET = 0, 9
_CONTENDED_LOCK = 2
_OWN_FRAMES = 512

# What the kernel leaves in rax for a call that it means to restart.
_ERESTARTSYS, _ERESTARTNOHAND, _ERESTART_RESTARTBLOCK = 512, 514, 516


def is_idle(number: int, second_argument: int, third_argument: int) -> bool:
    if number != Syscall.FUTEX:
        return number in _WAITS
    command = second_argument & _FUTEX_COMMAND_MASK
    # A thread that waits for one of libc's locks may hold another.
    is_lock = third_argument & 0xFFFFFFFF == _CONTENDED_LOCK
    return command == _FUTEX_WAIT_BITSET or (command == _FUTEX_WAIT and not is_lock)


def may_be_changing_ids(registers: Registers) -> bool:
    """setgid() holds the lock of pthread_create() while it waits, on a word in its own frame."""
    is_plain_wait = (
        registers.orig_rax == Syscall.FUTEX and registers.rsi & _FUTEX_COMMAND_MASK == _FUTEX_WAIT
    )
    return bool(is_plain_wait and 0 <= registers.rdi - registers.rsp < _OWN_FRAMES)


def moves_data(number: int) -> bool:
    """If it has moved a part, a stop makes it return with that."""
    return number in _TRANSFERS


def without_spurious_eintr(registers: Registers) -> Registers:
    """Has the kernel restart the call instead, unless a signal handler really does run."""
    if registers.orig_rax in _BROKEN_BY_A_STOP and registers.rax == -errno.EINTR:
        return registers.changed(rax=-_ERESTARTNOHAND)
    return registers


def rewound(registers: Registers) -> Registers:
    """Registers that make an interrupted call again. Returning from a signal does not do that."""
    syscall_instruction_size = 2
    if registers.orig_rax >= 0 and _ERESTARTSYS <= -registers.rax <= _ERESTART_RESTARTBLOCK:
        return registers.changed(
            rax=registers.orig_rax, rip=registers.rip - syscall_instruction_size
        )
    return registers
