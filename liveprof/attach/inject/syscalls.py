"""Sorts system calls by what a ptrace stop does to a thread that is in one."""

import errno

from liveprof.attach.arch import Registers, Syscall


def _calls(names: str) -> frozenset[int]:
    return frozenset(Syscall.__members__[name.upper()] for name in names.split())


# These wait for the outside world. Other calls are not safe: malloc makes some under its lock.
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

_FUTEX_COMMAND_MASK = 0x7F
_FUTEX_WAIT, _FUTEX_WAIT_BITSET = 0, 9
_CONTENDED_LOCK = 2
_OWN_FRAMES_SIZE = 512

# The results that the kernel gives a call which it means to restart.
_ERESTARTSYS, _ERESTART_RESTARTBLOCK = 512, 516


def is_idle(number: int, arguments: tuple[int, ...]) -> bool:
    """Whether a thread in this call is waiting, and holds none of libc's locks."""
    if number != Syscall.FUTEX:
        return number in _WAITS
    command = arguments[1] & _FUTEX_COMMAND_MASK
    # A thread that waits for one of libc's locks may hold another.
    is_lock = arguments[2] & 0xFFFFFFFF == _CONTENDED_LOCK
    return command == _FUTEX_WAIT_BITSET or (command == _FUTEX_WAIT and not is_lock)


def may_be_changing_ids(registers: Registers) -> bool:
    """setgid() holds the lock of pthread_create() while it waits on a futex in its own frame."""
    futex, command, *_ = registers.syscall_arguments
    is_plain_wait = (
        registers.syscall_number == Syscall.FUTEX and command & _FUTEX_COMMAND_MASK == _FUTEX_WAIT
    )
    return is_plain_wait and 0 <= futex - registers.stack_pointer < _OWN_FRAMES_SIZE


def moves_data(number: int) -> bool:
    """If such a call has moved part of its data, a stop makes it return early with that count."""
    return number in _TRANSFERS


def is_broken_by_stop(number: int) -> bool:
    return number in _BROKEN_BY_A_STOP


def without_spurious_eintr(registers: Registers) -> Registers:
    """Has the kernel restart a call that our stop broke, unless a signal handler really runs."""
    if is_broken_by_stop(registers.syscall_number) and registers.result == -errno.EINTR:
        return registers.restarting_syscall()
    return registers


def rewound(registers: Registers) -> Registers:
    """Registers that repeat an interrupted call, which `rt_sigreturn` would not do by itself."""
    if registers.is_in_syscall and _ERESTARTSYS <= -registers.result <= _ERESTART_RESTARTBLOCK:
        return registers.repeating_syscall()
    return registers
