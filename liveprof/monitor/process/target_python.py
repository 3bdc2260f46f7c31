"""The Python in one watched process, as far as it can be read from outside."""

import contextlib
import os
import time
from collections.abc import Mapping

from liveprof.cpython import interpreter
from liveprof.cpython.heap import WORD, UnreadableError
from liveprof.cpython.interpreter import Interpreter
from liveprof.cpython.notebooks import CellReader
from liveprof.engines.services import WebStack, web_stack_of
from liveprof.linux.memory import Memory
from liveprof.protocol.events.core import Cell
from liveprof.protocol.plan import FrameLayout, Python
from liveprof.sampler import source_text

THREAD_NAMES_SECONDS = 10.0
RETRY_SECONDS = IMPORTS_SECONDS = 1.0
SPANS_MODULE = "liveprof.api.spans"
MAX_CELLS, MAX_CELLS_AT_ONCE = 2000, 100


class TargetPython:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._libraries: Mapping[str, int] = {}
        self._library: str | None = None
        self._interpreter: Interpreter | None = None
        self._named_tids: frozenset[int] = frozenset()
        self._next_attempt = self._next_naming = self._next_imports_check = 0.0
        self._memory: Memory | None = None
        self.granted_memory: Memory | None = None  # The shim opens this for us if we are denied.
        self.is_denied = False  # The kernel keeps us out of the process's memory, as Yama does.
        self._is_closed = False
        self.problem: str | None = None  # Why the interpreter cannot be read.
        self.last_error: str | None = None
        self.thread_names: dict[int, str] = {}  # By the tid in the target's PID namespace.
        self.has_spans = False  # Whether the program has imported liveprof.
        self.web_stack = WebStack()
        self.cells: list[Cell] = []
        self._cell_reader: CellReader | None = None
        self._has_zeromq = False
        self._last_cell: int | None = None
        self._last_taken_cell: int | None = None

    @property
    def is_present(self) -> bool:
        return self._library is not None

    @property
    def is_absent(self) -> bool:
        """Unlike `not is_present`, this is false until its libraries have been read."""
        return bool(self._libraries) and not self.is_present

    def memory_and_libraries(self) -> tuple[Memory, Mapping[str, int]] | None:
        """What another process needs to read the interpreter, once that has been found."""
        memory = self._memory
        return (memory, self._libraries) if memory and self._interpreter else None

    def set_libraries(self, libraries: Mapping[str, int]) -> None:
        self._libraries = libraries
        self._has_zeromq = any("zmq" in path for path in libraries)
        self._library = interpreter.find_library(map(os.path.basename, libraries))
        self._next_attempt = 0.0
        if self._interpreter:
            self._interpreter.libraries = libraries

    def use_memory(self, memory: Memory) -> None:
        self._memory = self.granted_memory = memory
        self.is_denied = False

    def close(self) -> None:
        """Lets go of the memory. Its descriptor closes once no other thread is reading it."""
        self._is_closed = True
        self._interpreter = self._memory = self.granted_memory = self._cell_reader = None

    def interpreter(self) -> Interpreter | None:
        is_settled = self._interpreter or self.is_denied or self._is_closed
        if self.is_present and not is_settled and time.monotonic() >= self._next_attempt:
            try:
                self._memory = self._memory or Memory(self.pid)
                self._interpreter = Interpreter(self._memory.read, self._libraries)
            except OSError:
                self.is_denied = True
            except UnreadableError as error:
                # Python may be starting or exiting, so only a repeated error is reported.
                self.last_error = str(error)
                self.problem = self.last_error if self._next_attempt else self.problem
                self._next_attempt = time.monotonic() + RETRY_SECONDS
            else:
                self.problem = None
        return self._interpreter

    def plan(self) -> Python | None:
        if not (python := self.interpreter()):
            return None
        layout = python.layout
        frames = FrameLayout(
            frame_path=layout.frame_path,
            code=layout.frame_code,
            previous=layout.frame_previous,
            first_local=layout.frame_locals,
            instruction=layout.frame_instruction,
            instruction_scale=layout.instruction_scale,
            bytecode=layout.code_bytecode,
            file=layout.code_file,
            function=layout.code_name,
            ascii_data=layout.ascii_data,
            compact_data=layout.compact_data,
            callee=layout.frame_function,
            object_type=layout.header - WORD,
            flags=layout.code_flags,
            context_version=layout.thread_context_version,
        )
        return Python(
            self._library or "",
            layout.minor,
            layout.is_free_threaded,
            layout.interpreter_collects,
            frames,
        )

    def refresh(self, living_tids: frozenset[int], *, is_urgent: bool = False) -> None:
        """Reads the threads' names, a notebook's cells, and what the program has imported."""
        if not (python := self.interpreter()):
            return
        now = time.monotonic()
        with contextlib.suppress(UnreadableError):
            if living_tids - self._named_tids or now >= self._next_naming:
                # A thread that has ended keeps its name until the poller has seen it go.
                kept = {tid: name for tid, name in self.thread_names.items() if tid in living_tids}
                self.thread_names = kept | python.thread_names()
                self._named_tids, self._next_naming = living_tids, now + THREAD_NAMES_SECONDS
            if is_urgent or now >= self._next_imports_check:
                self._read_imports(python)
                self._next_imports_check = now + IMPORTS_SECONDS
            # Only a process that has loaded ZeroMQ can be a Jupyter kernel.
            if self._has_zeromq:
                self._read_cells(python)

    def _read_imports(self, python: Interpreter) -> None:
        heap = python.heap()
        self.has_spans = self.has_spans or bool(python.imported(heap, SPANS_MODULE))
        self.web_stack = web_stack_of(python, heap)

    def _read_cells(self, python: Interpreter) -> None:
        self._cell_reader = self._cell_reader or CellReader(python)
        if (numbers := self._cell_reader.numbers()) is not None:
            newest = sorted(numbers.items(), key=lambda pair: pair[1])[-MAX_CELLS:]
            self.cells = list(map(Cell._make, newest))
            self._last_cell = max(numbers.values(), default=0)

    @property
    def is_a_kernel(self) -> bool:
        return self._last_cell is not None

    def take_cells_begun(self) -> range:
        """The numbers of the notebook's cells that have begun to run since the last call."""
        before, last = self._last_taken_cell, self._last_cell
        self._last_taken_cell = last
        if before is None or last is None:
            return range(0)
        return range(max(before, last - MAX_CELLS_AT_ONCE) + 1, last + 1)

    def source_line(self, file: str, number: int) -> str | None:
        return source_text.in_process(self.pid, self._interpreter, file, number)
