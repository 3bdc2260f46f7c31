"""The numbers of the x86-64 system calls that liveprof makes or recognises."""

from enum import IntEnum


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
    SETSOCKOPT = 54
    GETSOCKOPT = 55
    CLONE = 56
    EXIT = 60
    WAIT4 = 61
    SEMOP = 65
    FCNTL = 72
    FTRUNCATE = 77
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


# All that loading and running the shim may call, with any glibc. A test checks it against a trace.
_NEEDED = """
    read open openat close stat fstat newfstatat pread pwrite mmap mprotect munmap mremap madvise
    brk rt_sigprocmask rt_sigreturn poll nanosleep clock_nanosleep clock_gettime getpid gettid
    geteuid socket socketpair bind listen accept4 getsockname getsockopt sendto recvfrom clone
    clone3 exit fcntl mkdir rmdir unlink chmod prctl futex set_robust_list rseq getrandom
    memfd_create rt_sigaction sendmsg readlink getrlimit prlimit tgkill sysinfo sched_getaffinity
    ftruncate setsockopt
"""
NEEDED_BY_THE_SHIM = frozenset(Syscall[name.upper()] for name in _NEEDED.split())
