"""The numbers of the aarch64 system calls that liveprof makes or recognises."""

from enum import IntEnum


class Syscall(IntEnum):
    # This port lacks these four.
    EPOLL_WAIT = -5
    PAUSE = -4
    POLL = -3
    SELECT = -2

    IO_GETEVENTS = 4
    EPOLL_PWAIT = 22
    FCNTL = 25
    MKDIRAT = 34
    UNLINKAT = 35
    FTRUNCATE = 46
    FCHMODAT = 53
    OPENAT = 56
    CLOSE = 57
    READ = 63
    WRITE = 64
    READV = 65
    WRITEV = 66
    PREAD = 67
    PWRITE = 68
    PSELECT = 72
    PPOLL = 73
    READLINKAT = 78
    NEWFSTATAT = 79
    FSTAT = 80
    EXIT = 93
    WAITID = 95
    FUTEX = 98
    SET_ROBUST_LIST = 99
    NANOSLEEP = 101
    CLOCK_GETTIME = 113
    CLOCK_NANOSLEEP = 115
    SCHED_GETAFFINITY = 123
    RESTART_SYSCALL = 128
    TGKILL = 131
    RT_SIGSUSPEND = 133
    RT_SIGACTION = 134
    RT_SIGPROCMASK = 135
    RT_SIGTIMEDWAIT = 137
    RT_SIGRETURN = 139
    GETRLIMIT = 163
    PRCTL = 167
    GETPID = 172
    GETEUID = 175
    GETTID = 178
    SYSINFO = 179
    SEMTIMEDOP = 192
    SEMOP = 193
    SOCKET = 198
    SOCKETPAIR = 199
    BIND = 200
    LISTEN = 201
    ACCEPT = 202
    CONNECT = 203
    GETSOCKNAME = 204
    SENDTO = 206
    RECVFROM = 207
    SETSOCKOPT = 208
    GETSOCKOPT = 209
    SENDMSG = 211
    RECVMSG = 212
    BRK = 214
    MUNMAP = 215
    MREMAP = 216
    CLONE = 220
    MMAP = 222
    MPROTECT = 226
    MADVISE = 233
    ACCEPT4 = 242
    RECVMMSG = 243
    WAIT4 = 260
    PRLIMIT = 261
    SENDMMSG = 269
    GETRANDOM = 278
    MEMFD_CREATE = 279
    RSEQ = 293
    IO_URING_ENTER = 426
    PIDFD_OPEN = 434
    CLONE3 = 435
    PIDFD_GETFD = 438
    EPOLL_PWAIT2 = 441


# All that loading and running the shim may call, with any glibc. A test checks it against a trace.
_NEEDED = """
    read openat close fstat newfstatat pread pwrite mmap mprotect munmap mremap madvise brk
    rt_sigprocmask rt_sigreturn ppoll nanosleep clock_nanosleep clock_gettime getpid gettid geteuid
    socket socketpair bind listen accept4 getsockname getsockopt sendto recvfrom clone clone3 exit
    fcntl mkdirat unlinkat fchmodat prctl futex set_robust_list rseq getrandom memfd_create
    rt_sigaction sendmsg readlinkat getrlimit prlimit tgkill sysinfo sched_getaffinity ftruncate
    setsockopt
"""
NEEDED_BY_THE_SHIM = frozenset(Syscall[name.upper()] for name in _NEEDED.split())
