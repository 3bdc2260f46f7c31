"""The registers of a stopped aarch64 thread, behind names that every port has.

This kernel forgets a system call before it stops a thread. If it means to restart the call, it has
moved the thread back onto the `svc`. If not, the result has replaced the first argument. So the
call is told from the instruction at the program counter, or else from a `Sighting`.
"""

import contextlib
import struct
from dataclasses import dataclass, replace

from liveprof.attach.arch import register_sets
from liveprof.attach.arch.aarch64.sighting import Sighting, numbers_in
from liveprof.attach.arch.aarch64.syscall_numbers import Syscall
from liveprof.attach.arch.register_sets import Ptrace
from liveprof.linux import proc
from liveprof.linux.memory import Memory

SVC = bytes.fromhex("010000d4")
WORDS = struct.Struct("<34q")  # x0 to x30, then the three below.
_SP, _PC, _PSTATE = 31, 32, 33
_NUMBER, _LINK = 8, 30  # x8 and x30.

_NOTE_GENERAL, _NOTE_SYSTEM_CALL = 1, 0x404
_SYSCALL_NUMBER = struct.Struct("<i")
_NO_SYSCALL = -1
_ERESTARTSYS = 512
_BRANCH_TYPE = 3 << 10  # If set, the next instruction must be a landing pad.


@dataclass(frozen=True)
class Registers:
    """Methods return changed copies."""

    words: tuple[int, ...]
    syscall_number: int = _NO_SYSCALL
    first_argument: int = 0
    # The thread is on the `svc` of a call. A signal that comes now would not end that call.
    is_rewound: bool = False
    # On its way to a handler, a thread here keeps no trace of the call.
    is_entering_signal_handler = False

    @classmethod
    def read(cls, ptrace: Ptrace, tid: int, seen: Sighting | None) -> "Registers":
        words = WORDS.unpack(register_sets.read(ptrace, _NOTE_GENERAL, WORDS.size))
        traced = register_sets.read(ptrace, _NOTE_SYSTEM_CALL, _SYSCALL_NUMBER.size)
        if (number := _SYSCALL_NUMBER.unpack(traced)[0]) != _NO_SYSCALL:
            return cls(words, number, numbers_in(proc.read(tid, "syscall", tid))[1])
        number = words[_NUMBER]
        if _is_svc(tid, words[_PC]):
            return cls(words, number, words[0], is_rewound=True)
        others = (*words[1:6], words[_SP], words[_PC])
        first = seen.first_argument_of(tid, number, others) if seen else None
        return cls(words) if first is None else cls(words, number, first)

    def write(self, ptrace: Ptrace) -> None:
        register_sets.write(ptrace, _NOTE_GENERAL, WORDS.pack(*self.words))

    @property
    def instruction_pointer(self) -> int:
        return self.words[_PC]

    @property
    def stack_pointer(self) -> int:
        return self.words[_SP]

    @property
    def is_in_syscall(self) -> bool:
        return self.syscall_number >= 0

    @property
    def may_hide_restart(self) -> bool:
        """Whether the kernel may mean to go on with the time that is left, by `restart_syscall`."""
        number = self.syscall_number
        is_timed_wait = number == Syscall.FUTEX and self.words[3] != 0
        is_sleep = number in (Syscall.NANOSLEEP, Syscall.CLOCK_NANOSLEEP)
        return self.is_rewound and (is_timed_wait or is_sleep)

    @property
    def syscall_arguments(self) -> tuple[int, ...]:
        """As they were when the call began, also after it has returned."""
        return self.first_argument, *self.words[1:6]

    @property
    def result(self) -> int:
        """The result of the system call, which is a negated error number on failure."""
        return -_ERESTARTSYS if self.is_rewound else self.words[0]

    def repeating_syscall(self) -> "Registers":
        svc = self.instruction_pointer - (0 if self.is_rewound else len(SVC))
        return replace(self._changed({0: self.first_argument, _PC: svc}), is_rewound=True)

    restarting_syscall = repeating_syscall

    def continuing_syscall(
        self, code: int, second: int, third: int, signal_frame: int
    ) -> "Registers":
        """Runs the `continuation_code` at `code`, with a new second and third argument."""
        return self._changed(
            {0: self.first_argument, 1: second, 2: third, _PC: code, _SP: signal_frame}
        )

    def calling(
        self, function: int, arguments: tuple[int, ...], signal_frame: int, sigreturn: int
    ) -> "Registers":
        """Calls a function with up to 6 arguments. It returns into the frame at that address."""
        state = self.words[_PSTATE] & ~_BRANCH_TYPE
        entry = {_PC: function, _SP: signal_frame, _LINK: sigreturn, _PSTATE: state}
        return self._changed(entry | dict(enumerate(arguments)))

    def _changed(self, values: dict[int, int]) -> "Registers":
        return replace(self, words=tuple(values.get(*each) for each in enumerate(self.words)))


def _is_svc(tid: int, address: int) -> bool:
    with contextlib.suppress(OSError), Memory(tid) as memory:
        return memory.read(address, len(SVC)) == SVC
    return False
