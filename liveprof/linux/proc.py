"""The files of one process, or of one of its threads, under `/proc`."""

import contextlib
import errno
import os
from collections.abc import Iterator
from typing import NamedTuple

# A read can fail with either, depending on how far the exit has got.
GONE = (FileNotFoundError, ProcessLookupError)
_FORKED_WITHOUT_EXEC = 0x40


class Stat(NamedTuple):
    name: str
    state: str
    parent: int
    cpu_ticks: int
    start_ticks: int
    virtual_size: int
    resident_pages: int
    layout: tuple[int, ...]  # Where the code and the stack were put. An exec may change it.
    threads: int
    is_fork: bool = False  # It has not called exec, so it began with its parent's pages.

    @property
    def has_exited(self) -> bool:
        """`state` is only the main thread's, and other threads may outlive that one."""
        return self.state in "ZXx" and self.threads <= 1

    @property
    def is_stopped(self) -> bool:
        return self.state in "Tt"

    def has_other_layout_than(self, other: "Stat") -> bool:
        # The layout reads as zeros during an exit or an exec, and to users who may not see it.
        return all(self.layout) and all(other.layout) and self.layout != other.layout


def path(pid: int, name: str, tid: int | None = None) -> str:
    return f"/proc/{pid}/{name}" if tid is None else f"/proc/{pid}/task/{tid}/{name}"


def read(pid: int, name: str, tid: int | None = None) -> str:
    with open(path(pid, name, tid), "rb", buffering=0) as file:
        return os.fsdecode(file.read())


def read_if_present(pid: int, name: str, tid: int | None = None) -> str:
    """Returns "" for a file that this kernel or sandbox does not have."""
    try:
        return read(pid, name, tid)
    except FileNotFoundError:
        os.stat(path(pid, "stat", tid))  # This raises if the task itself has gone.
        return ""


def parse_stat(text: str) -> Stat:
    # The name may hold anything, brackets and spaces too.
    name, _, rest = text.partition("(")[2].rpartition(")")
    field = dict(enumerate(rest.split(), start=3))  # Numbered as in proc(5).
    return Stat(
        name=name,
        state=field[3],
        parent=int(field[4]),
        cpu_ticks=int(field[14]) + int(field[15]),
        start_ticks=int(field[22]),
        virtual_size=int(field[23]),
        resident_pages=int(field[24]),
        layout=(int(field[26]), int(field[27]), int(field[28])),
        threads=int(field[20]),
        is_fork=bool(int(field[9]) & _FORKED_WITHOUT_EXEC),
    )


def stat(pid: int, tid: int | None = None) -> Stat:
    return parse_stat(read(pid, "stat", tid))


def ancestors(pid: int) -> Iterator[int]:
    """The parent comes first. They end early at one that we may not see."""
    with contextlib.suppress(OSError):
        while pid := stat(pid).parent:
            yield pid


class Status(dict[str, str]):
    """The fields of a `status` file. Use `get` for a field that some kernels lack."""

    def __missing__(self, key: str) -> str:
        raise OSError(errno.ENODATA, f"this kernel's /proc/PID/status has no line {key}")


def status(pid: int, tid: int | None = None) -> Status:
    pairs = (line.partition(":") for line in read_if_present(pid, "status", tid).split("\n"))
    fields = Status({key: value.strip() for key, _, value in pairs})
    fields.setdefault("Pid", str(tid or pid))
    return fields


def namespace_ids(status_fields: dict[str, str]) -> list[int]:
    """A task's id in each PID namespace, from ours to its own."""
    return [int(word) for word in status_fields.get("NSpid", status_fields["Pid"]).split()]


def tids(pid: int) -> list[int]:
    return sorted(int(name) for name in os.listdir(path(pid, "task")))


def parse_cpu_list(text: str) -> frozenset[int]:
    ranges = (part.split("-") for part in text.split(",") if part)
    return frozenset(cpu for bounds in ranges for cpu in range(int(bounds[0]), int(bounds[-1]) + 1))


def environment(pid: int) -> dict[str, str]:
    """The environment as it was when the program started."""
    pairs = (entry.partition("=") for entry in read_if_present(pid, "environ").split("\0"))
    return {name: value for name, _, value in pairs if name}


def command_line(pid: int) -> list[str]:
    """Empty for a kernel thread, and for a moment during an exec."""
    text = read_if_present(pid, "cmdline").rstrip("\0")
    return text.split("\0") if text else []


def descriptors(pid: int) -> dict[int, str]:
    """What each open descriptor refers to."""
    links = {}
    for name in os.listdir(path(pid, "fd")):
        try:
            links[int(name)] = os.readlink(path(pid, f"fd/{name}"))
        except GONE:
            continue
    return links


def soft_limit(pid: int, name: str) -> int | None:
    """None if unlimited or unknown. `name` is as `/proc/PID/limits` spells it."""
    lines = read_if_present(pid, "limits").split("\n")
    value = next(
        (line.removeprefix(name).split()[0] for line in lines if line.startswith(name)), ""
    )
    return int(value) if value.isdigit() else None
