"""Finds the CPython in a process, and reads its modules and threads."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from liveprof.cpython import layout as layouts
from liveprof.cpython import variables
from liveprof.cpython.heap import WORD, Heap, UnreadableError
from liveprof.cpython.layout import TAG_BITS
from liveprof.linux import abi, elf

MAX_THREADS = 8192
MAX_FRAMES = 1024
INTERPRETERS_OWN_FILE = "<shim>"  # Python 3.12 puts a frame of this name between C and Python.

_FILE_NAME = re.compile(
    r"(?P<library>libpython3\.\d+\w*\.so[.\d]*)|python[\d.]*[dmt]*|.*\.cpython-3.*"
)
_SEARCHED_WORDS = 2048


class PythonThread(NamedTuple):
    state: int  # The address of its `PyThreadState`.
    ident: int  # Its `pthread_t`, which tells whether that address still belongs to it.
    inner_tid: int  # Its id in the target's PID namespace, or 0 until it has started.


def find_library(libraries: Iterable[str]) -> str | None:
    """libpython's name; "" if Python is part of the program; None if there is no Python."""
    matches = [match for name in libraries if (match := _FILE_NAME.fullmatch(name))]
    return max((match["library"] or "" for match in matches), default=None)


class Interpreter:
    """`libraries` maps each path to its start address. Any method may raise UnreadableError."""

    def __init__(self, read: elf.Reader, libraries: Mapping[str, int]) -> None:
        self.read = read
        self.libraries = libraries
        self._keys: dict[str, int] = {}
        try:
            self._image = self._find_image()
            self.layout = self._find_layout()
            self._runtime = self._symbol("_PyRuntime")
            self._true = self._symbol("_Py_TrueStruct")
            self.code_type = self._symbol("PyCode_Type")
            self.none = self._symbol("_Py_NoneStruct")
            self._dict_type = self._symbol("PyDict_Type")
        except OSError:
            raise UnreadableError("its memory cannot be read") from None
        self._modules = 0
        self._module_names: dict[tuple[int, int], str | None] = {}
        self._last_modules: tuple[bytes, Mapping[str, int]] = (b"", {})

    def heap(self) -> Heap:
        return Heap(self.read, self.layout, self._keys)

    def is_true(self, obj: int) -> bool:
        return obj == self._true

    def native_symbol(self, library: str, name: str) -> int:
        """The address of a symbol in the loaded library with this file name, or 0."""
        for path, start in self.libraries.items():
            if os.path.basename(path) == library:
                with contextlib.suppress(elf.ElfError, OSError):
                    found = elf.Image(self.read, start).symbol(name)
                    return found.address if found else 0
        return 0

    def modules(self, heap: Heap) -> Mapping[str, int]:
        """`sys.modules`. Its thousands of names take long to decode, and seldom change."""
        self._modules = self._modules or self._find_modules(heap)
        entries, (last_entries, modules) = heap.raw_entries(self._modules), self._last_modules
        if entries != last_entries:
            known, items = self._module_names, heap.items(self._modules)
            names = self._module_names = {i: known.get(i) or heap.string(i[0]) for i in items}
            modules = {name: module for (_, module), name in names.items() if name}
            self._last_modules = entries, modules
        return modules

    def imported(self, heap: Heap, name: str) -> int:
        """The module, or 0 until its import has ended."""
        module = self.modules(heap).get(name, 0)
        return 0 if self.is_true(heap.follow(module, "__spec__", "_initializing")) else module

    def threads(self) -> list[PythonThread]:
        """Newest first."""
        heap = self.heap()
        return [self._describe_thread(heap, state) for state in self._thread_states(heap)]

    def thread_ids(self) -> set[int]:
        """The ids of the threads that Python knows, in the target's PID namespace."""
        return {thread.inner_tid for thread in self.threads()} - {0}

    def address_of_newest_thread(self) -> int:
        """Of the pointer that changes whenever Python gets a thread."""
        heap = self.heap()
        return self._main_interpreter(heap) + self._offset(heap, self.layout.interpreter_threads)

    def address_of_gil(self) -> int:
        if self.layout.minor < 12:
            return self._runtime + self.layout.gil
        heap = self.heap()
        return heap.number(self._main_interpreter(heap) + self._offset(heap, self.layout.gil))

    def address_of_collecting_flag(self) -> int:
        heap, layout = self.heap(), self.layout
        collector = self._main_interpreter(heap) + self._offset(heap, layout.interpreter_gc)
        return collector + self._offset(heap, layout.gc_collecting)

    def thread_names(self) -> dict[int, str]:
        """The threads' names, by their ids in the target's PID namespace."""
        heap, names = self.heap(), {}
        active = heap.follow(self.modules(heap).get("threading", 0), "_active")
        for _, thread in heap.items(active) if active else ():
            with contextlib.suppress(UnreadableError):
                fields = heap.attributes(thread)
                tid, name = (
                    heap.count(fields.get("_native_id", 0)),
                    heap.string(fields.get("_name", 0)),
                )
                if tid and name and heap.type_name(thread) != "_DummyThread":
                    names[tid] = name
        return names

    def running_frames(self, heap: Heap) -> Iterator[tuple[int, int]]:
        """Yields each frame with its code: the oldest thread first, and the outermost frame."""
        for thread in reversed(list(self._thread_states(heap))):
            with contextlib.suppress(UnreadableError):
                yield from reversed(list(self.frames(heap, thread)))

    def local_variables(self, heap: Heap) -> Iterator[int]:
        """The locals of every running function. Some may be freed before they are read."""
        for frame, code in self.running_frames(heap):
            with contextlib.suppress(UnreadableError):
                yield from filter(None, variables.values_in(heap, frame, code))

    def _find_image(self) -> elf.Image:
        def is_unlikely(path: str) -> bool:
            return not re.match("(lib)?python", os.path.basename(path))

        for path in sorted(self.libraries, key=is_unlikely):
            with contextlib.suppress(elf.ElfError, OSError):
                if (image := elf.Image(self.read, self.libraries[path])).symbol("_PyRuntime"):
                    return image
        raise UnreadableError("it has no Python 3 that exports its symbols")

    def _symbol(self, name: str) -> int:
        """A program that refers to libpython's data has its own copy, and that is the live one."""
        program = elf.Image(self.read, next(iter(self.libraries.values())))
        found = program.symbol(name) or self._image.symbol(name)
        return found.address if found else 0

    def _find_layout(self) -> layouts.Layout:
        if version := self._symbol("Py_Version"):
            minor = self.read(version, 4)[2]
        else:  # These symbols first appeared in 3.10 and 3.9.
            minor = 10 if self._symbol("PyGC_Enable") else 9 if self._symbol("PyCMethod_New") else 0
        build = (minor, bool(self._symbol("_Py_MergeZeroLocalRefcount")))
        if build not in layouts.known():
            name = f"this build of Python 3.{minor}" if minor else "Pythons before 3.9"
            raise UnreadableError(f"liveprof does not know {name}")
        return layouts.known()[build]

    def _offset(self, heap: Heap, listed: int) -> int:
        return heap.number(self._runtime + listed) if self.layout.minor >= 13 else listed

    def _main_interpreter(self, heap: Heap) -> int:
        newest = self._runtime + self._offset(heap, self.layout.runtime_interpreters)
        if main := heap.number(newest + WORD):
            return main
        raise UnreadableError("its Python is not running")

    def _find_modules(self, heap: Heap) -> int:
        """Finds `sys.modules` by its keys, since its offset moves between patch releases."""
        interpreter = self._main_interpreter(heap)
        for index in range(_SEARCHED_WORDS):
            candidate = heap.number(interpreter + index * WORD)
            if heap.is_instance(candidate, self._dict_type):
                with contextlib.suppress(UnreadableError):
                    if {"sys", "builtins", "__main__"} <= heap.by_name(candidate).keys():
                        return candidate
        raise UnreadableError("its Python is not running")

    def _thread_states(self, heap: Heap) -> Iterator[int]:
        next_pointer = self.address_of_newest_thread()
        for _ in range(MAX_THREADS):
            if not (thread := heap.number(next_pointer)):
                return
            yield thread
            next_pointer = thread + self.layout.thread_next

    def _describe_thread(self, heap: Heap, state: int) -> PythonThread:
        ident = heap.number(state + self.layout.thread_id)
        try:
            return PythonThread(
                state, ident, ident and heap.number(ident + abi.THREAD_ID_OFFSET, 4)
            )
        except UnreadableError:  # A thread can end and leave its state behind.
            return PythonThread(state, ident, 0)

    def frames(self, heap: Heap, thread: int) -> Iterator[tuple[int, int]]:
        """Yields each frame with its code.

        The interpreter's own frames have none, and are skipped.
        """
        frame = thread
        for offset in self.layout.frame_path:
            frame = frame and heap.number(frame + offset)
        for _ in range(MAX_FRAMES):
            if not frame:
                return
            code = heap.number(frame + self.layout.frame_code) & ~TAG_BITS
            if code and heap.type_of(code) == self.code_type:
                yield frame, code
            frame = heap.number(frame + self.layout.frame_previous)
