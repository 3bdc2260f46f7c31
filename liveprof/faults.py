"""Bugs of liveprof's own. Every thread starts here, so that none can fail unnoticed."""

import contextlib
import os
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import ParamSpec

from liveprof.log import LOG

MAX_FAULTS = 8  # A bug can strike at every tick.
MAX_DETAIL = 200

Arguments = ParamSpec("Arguments")

_collectors: list["Collector"] = []


class Collector:
    """Gathers the faults of all threads, each once, until it is closed."""

    def __init__(self, on_fault: Callable[[str], None] = lambda _: None) -> None:
        self.faults: list[str] = []
        self._on_fault = on_fault
        _collectors.append(self)

    def add(self, fault: str) -> None:
        if fault not in self.faults and len(self.faults) < MAX_FAULTS:
            self.faults.append(fault)
            try:
                self._on_fault(fault)
            except Exception:
                LOG.exception("a fault could not be passed on")

    def close(self) -> None:
        with contextlib.suppress(ValueError):
            _collectors.remove(self)


def describe(error: BaseException) -> str:
    """Logs its traceback, and says in one line what it was and where."""
    LOG.error("a bug in thread %s", threading.current_thread().name, exc_info=error)
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    place = "".join(f" at {os.path.basename(each.filename)}:{each.lineno}" for each in frames)
    return repr(error)[:MAX_DETAIL] + place


def report(detail: str) -> str:
    """Tells every collector, and returns the sentence that they got."""
    fault = (
        f"liveprof has a bug ({detail}), so figures may be missing from here on. The process is "
        "unharmed. For a bug report, run again with --log FILE."
    )
    announce(fault)
    return fault


def announce(fault: str) -> None:
    """For one that is in words already, as from the agent on another host."""
    for collector in list(_collectors):
        collector.add(fault)


@contextlib.contextmanager
def reported() -> Iterator[None]:
    """An exception in the block is reported as a bug, and goes no further."""
    try:
        yield
    except Exception as error:
        report(describe(error))


def start_thread(
    name: str,
    body: Callable[Arguments, object],
    *arguments: Arguments.args,
    **options: Arguments.kwargs,
) -> threading.Thread:
    def run() -> None:
        with reported():
            body(*arguments, **options)

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread
