"""Finds the CPython in a process, and reads its modules, threads and stacks."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from liveprof.cpython import layout as layouts
from liveprof.cpython import lines
from liveprof.cpython.heap import WORD, Heap, UnreadableError
from liveprof.linux import elf

MAX_THREADS = 8192
MAX_FRAMES = 200
MAX_LOCALS = 256
INTERPRETERS_OWN_FILE = "<shim>"  # Python 3.12 puts a frame of this name between C and Python.

_FILE_NAME = re.compile(
    r"(?P<library>libpython3\.\d+\w*\.so[.\d]*)|python[\d.]*[dmt]*|.*\.cpython-3.*"
)
# The offset of the kernel's thread id in a `pthread_t`, in every glibc for x86-64.
_THREAD_ID_OFFSET = 0x2D0
_SEARCHED_WORDS = 2048
_TAG_BITS = 3  # Since 3.14, the low bits of a frame's pointers are flags.


class Frame(NamedTuple):
    file: str
    line: int
    function: str


def find_library(libraries: Iterable[str]) -> str | None:
    """libpython's name; "" if Python is part of the program; None if there is no Python."""
    matches = [match for name in libraries if (match := _FILE_NAME.fullmatch(name))]
    return max((match["library"] or "" for match in matches), default=None)


class Interpreter:
    """`libraries` maps each path to its start address. Any method may raise UnreadableError."""

    def __init__(self, read: elf.Reader, libraries: Mapping[str, int]) -> None:
        self._read = read
        self.libraries = libraries
        try:
            self._image = self._find_image()
            self.layout = self._find_layout()
            self._runtime = self._symbol("_PyRuntime")
            self._true = self._symbol("_Py_TrueStruct")
            self._code_type = self._symbol("PyCode_Type")
            self._dict_type = self._symbol("PyDict_Type")
        except OSError:
            raise UnreadableError("its memory cannot be read") from None
        self._modules = 0
        self._module_names: dict[tuple[int, int], str | None] = {}

    def heap(self) -> Heap:
        return Heap(self._read, self.layout)

    def is_true(self, obj: int) -> bool:
        return obj == self._true

    def native_symbol(self, library: str, name: str) -> int:
        """The address of a symbol in the loaded library with this file name, or 0."""
        for path, start in self.libraries.items():
            if os.path.basename(path) == library:
                with contextlib.suppress(elf.ElfError, OSError):
                    found = elf.Image(self._read, start).symbol(name)
                    return found.address if found else 0
        return 0

    def modules(self, heap: Heap) -> dict[str, int]:
        """`sys.modules`."""
        self._modules = self._modules or self._find_modules(heap)
        # Thousands of names take long to decode, and seldom change.
        items = heap.items(self._modules)
        known = self._module_names
        self._module_names = {item: known.get(item) or heap.string(item[0]) for item in items}
        return {name: module for (_, module), name in self._module_names.items() if name}

    def imported(self, heap: Heap, name: str) -> int:
        """The module, or 0 until its import has ended."""
        module = self.modules(heap).get(name, 0)
        return 0 if self.is_true(heap.follow(module, "__spec__", "_initializing")) else module

    def thread_ids(self) -> set[int]:
        """The ids of the threads that Python knows, in the target's PID namespace."""
        heap = self.heap()
        return {self._thread_id(heap, thread) for thread in self._threads(heap)} - {0}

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

    def stack(self, inner_tid: int) -> list[Frame]:
        """Innermost first. Empty if the thread is not running Python."""
        heap = self.heap()
        for thread in self._threads(heap):
            if self._thread_id(heap, thread) == inner_tid:
                frames = (self._describe(heap, *each) for each in self._frames(heap, thread))
                return [frame for frame in frames if frame.file != INTERPRETERS_OWN_FILE]
        return []

    def local_variables(self, heap: Heap) -> Iterator[int]:
        """The locals of every running function. Some may be freed before they are read."""
        layout = self.layout
        for thread in self._threads(heap):
            with contextlib.suppress(UnreadableError):
                for frame, code in self._frames(heap, thread):
                    count = min(heap.number(code + layout.code_local_count, 4), MAX_LOCALS)
                    values = heap.words(frame + layout.frame_locals, count)
                    yield from filter(None, (value & ~_TAG_BITS for value in values))

    def _find_image(self) -> elf.Image:
        def is_unlikely(path: str) -> bool:
            return not re.match("(lib)?python", os.path.basename(path))

        for path in sorted(self.libraries, key=is_unlikely):
            with contextlib.suppress(elf.ElfError, OSError):
                if (image := elf.Image(self._read, self.libraries[path])).symbol("_PyRuntime"):
                    return image
        raise UnreadableError("it has no Python 3 that exports its symbols")

    def _symbol(self, name: str) -> int:
        """A program that refers to libpython's data has its own copy, and that is the live one."""
        program = elf.Image(self._read, next(iter(self.libraries.values())))
        found = program.symbol(name) or self._image.symbol(name)
        return found.address if found else 0

    def _find_layout(self) -> layouts.Layout:
        if version := self._symbol("Py_Version"):
            minor = self._read(version, 4)[2]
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

    def _threads(self, heap: Heap) -> Iterator[int]:
        next_pointer = self._main_interpreter(heap) + self._offset(
            heap, self.layout.interpreter_threads
        )
        for _ in range(MAX_THREADS):
            if not (thread := heap.number(next_pointer)):
                return
            yield thread
            next_pointer = thread + self.layout.thread_next

    def _thread_id(self, heap: Heap, thread: int) -> int:
        """Returns 0 until the thread has started."""
        descriptor = heap.number(thread + self.layout.thread_id)
        return descriptor and heap.number(descriptor + _THREAD_ID_OFFSET, 4)

    def _frames(self, heap: Heap, thread: int) -> Iterator[tuple[int, int]]:
        """Yields each frame with its code.

        The interpreter's own frames have none, and are skipped.
        """
        frame = thread
        for offset in self.layout.frame_path:
            frame = frame and heap.number(frame + offset)
        for _ in range(MAX_FRAMES):
            if not frame:
                return
            code = heap.number(frame + self.layout.frame_code) & ~_TAG_BITS
            if code and heap.type_of(code) == self._code_type:
                yield frame, code
            frame = heap.number(frame + self.layout.frame_previous)

    def _describe(self, heap: Heap, frame: int, code: int) -> Frame:
        layout = self.layout
        table = heap.byte_string(heap.number(code + layout.code_lines))
        first_line = heap.number(code + layout.code_first_line, 4)
        return Frame(
            heap.string(heap.number(code + layout.code_file)) or "",
            max(
                lines.line_at(
                    layout.minor, table, first_line, self._instruction_offset(heap, frame, code)
                ),
                0,
            ),
            heap.string(heap.number(code + layout.code_name)) or "",
        )

    def _instruction_offset(self, heap: Heap, frame: int, code: int) -> int:
        """The offset of the frame's instruction in its bytecode."""
        layout = self.layout
        if layout.instruction_scale:
            return heap.number(frame + layout.frame_instruction, 4) * layout.instruction_scale
        start = code + layout.code_bytecode
        if layout.code_bytecode_copies:  # Without a GIL, each thread specialises its own copy.
            copies = heap.number(code + layout.code_bytecode_copies) + WORD
            start = heap.number(copies + heap.number(frame + layout.frame_bytecode_index, 4) * WORD)
        return heap.number(frame + layout.frame_instruction) - start
