"""Tells what a stop would do to a thread that waits in a system call."""

import contextlib
import ctypes
import enum
import errno
import os
import socket
import stat
import termios
from collections.abc import Iterator
from typing import NamedTuple

from liveprof.attach.arch import Syscall
from liveprof.attach.inject import syscalls
from liveprof.linux import proc

_TIMEVAL_SIZE = 16


class Effect(enum.Enum):
    NONE = enum.auto()
    RESTARTS_TIMEOUT = enum.auto()  # It would wake late by the time that it had already waited.
    UNSAFE = enum.auto()  # It would return early, or may hold a lock.


class Call(NamedTuple):
    number: int
    arguments: tuple[int, ...]


def current_call(pid: int, tid: int) -> Call | None:
    """None while the thread runs, or is blocked outside any system call."""
    words = proc.read(pid, "syscall", tid).split()
    return Call(int(words[0]), tuple(int(w, 16) for w in words[1:7])) if len(words) > 6 else None


def effect_of_stop(pid: int, call: Call) -> Effect:
    number, arguments = call
    if not syscalls.is_idle(number, arguments):
        return Effect.UNSAFE
    if number in (Syscall.EPOLL_WAIT, Syscall.EPOLL_PWAIT):
        has_timeout = ctypes.c_int(arguments[3]).value > 0
    elif number in (Syscall.EPOLL_PWAIT2, Syscall.RT_SIGTIMEDWAIT):
        has_timeout = bool(arguments[3 if number == Syscall.EPOLL_PWAIT2 else 2])
    elif number in (Syscall.RECVFROM, Syscall.RECVMSG):
        flags = arguments[3 if number == Syscall.RECVFROM else 2]
        return Effect.UNSAFE if flags & socket.MSG_WAITALL else _of_reading(pid, arguments[0])
    elif number in (Syscall.READ, Syscall.READV, Syscall.ACCEPT, Syscall.ACCEPT4):
        return _of_reading(pid, arguments[0])
    else:
        has_timeout = False  # The kernel itself goes on with the time that is left.
    return Effect.RESTARTS_TIMEOUT if has_timeout else Effect.NONE


def _of_reading(pid: int, descriptor: int) -> Effect:
    """A socket or a terminal keeps its timeout and its minimum read size as settings."""
    mode = os.stat(proc.path(pid, f"fd/{descriptor}")).st_mode
    if not (stat.S_ISSOCK(mode) or stat.S_ISCHR(mode)):
        return Effect.NONE
    try:
        with copy_descriptor(pid, descriptor) as copy:
            minimum, has_timeout = (
                _socket_settings(copy) if stat.S_ISSOCK(mode) else _terminal_settings(copy)
            )
    except OSError:  # Before Linux 5.6, we cannot see them. A terminal seldom has any.
        return Effect.RESTARTS_TIMEOUT if stat.S_ISSOCK(mode) else Effect.NONE
    if minimum > 1:
        return Effect.UNSAFE
    return Effect.RESTARTS_TIMEOUT if has_timeout else Effect.NONE


@contextlib.contextmanager
def copy_descriptor(pid: int, descriptor: int) -> Iterator[int]:
    """Duplicates a descriptor of another process. Takes the right to ptrace, and Linux 5.6."""
    call = ctypes.CDLL(None).syscall
    with contextlib.ExitStack() as opened:

        def open_with(*arguments: int) -> int:
            if (number := int(call(*arguments, 0))) < 0:
                raise OSError(errno.EBADF, "cannot copy a descriptor")
            opened.callback(os.close, number)
            return number

        yield open_with(Syscall.PIDFD_GETFD, open_with(Syscall.PIDFD_OPEN, pid), descriptor)


@contextlib.contextmanager
def as_socket(descriptor: int) -> Iterator[socket.socket]:
    """Wraps a descriptor without taking it over, and without changing its blocking mode."""
    # With this type, Python does not apply its default timeout to the target's socket.
    borrowed = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK, fileno=descriptor)
    try:
        yield borrowed
    finally:
        borrowed.detach()


def _socket_settings(descriptor: int) -> tuple[int, bool]:
    with as_socket(descriptor) as borrowed:
        timeout = borrowed.getsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _TIMEVAL_SIZE)
        return borrowed.getsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT), any(timeout)


def _terminal_settings(descriptor: int) -> tuple[int, bool]:
    try:
        *_, modes, _, _, characters = termios.tcgetattr(descriptor)
    except termios.error:  # Another kind of device.
        return 1, False
    if modes & termios.ICANON:
        return 1, False
    return characters[termios.VMIN], bool(characters[termios.VTIME])
