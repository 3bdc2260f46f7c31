"""Where a walk starts, and in which order.

An object belongs to the first root that leads to it. The user's roots go first, and among them the
longest lived, so that an owner keeps its name from one walk to the next.
"""

import contextlib
import ctypes
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

from liveprof.analysis.model.places import is_users_file
from liveprof.cpython import variables
from liveprof.cpython.heap import Heap, UnreadableError
from liveprof.cpython.interpreter import Interpreter
from liveprof.walker.library import NOBODY, Stage

# Smaller nodes are not worth naming.
LEAST_OF_USER, LEAST_OF_LIBRARY = 16 << 10, 2 << 20
_FIRST_GLOBALS = 12  # `__name__` and `__file__` are among a module's first globals.


class Root(IntEnum):
    """The label of a root's node. Its object is a dict of globals, a code object, or 0."""

    GLOBALS, FRAME, LIBRARY_FRAMES, LIBRARIES, STRAY_TENSORS = range(5)


class Namespace(NamedTuple):
    """The globals of a module."""

    address: int
    name: str
    file: str

    @property
    def is_users(self) -> bool:
        return self.name == "__main__" or (self.file.endswith(".py") and is_users_file(self.file))


class Roots:
    def __init__(self, python: Interpreter) -> None:
        self._python = python
        self._known: dict[tuple[str, int], Namespace] = {}
        self.namespaces: dict[int, Namespace] = {}  # By address.
        self.running: set[str] = set()  # The user's functions that the last walk saw running.

    def require_running(self, heap: Heap) -> Mapping[str, int]:
        """Returns `sys.modules`. Raises UnreadableError while Python starts or exits."""
        modules = self._python.modules(heap)
        if modules.get("__main__", self._python.none) == self._python.none:
            raise UnreadableError("its Python is exiting")
        return modules

    def find_namespaces(self) -> None:
        heap, known, self._known = self._python.heap(), self._known, {}
        for key in self.require_running(heap).items():
            with contextlib.suppress(UnreadableError):
                self._known[key] = known.get(key) or _namespace_of(heap, *key)
        self.namespaces = {each.address: each for each in self._known.values()}
        # A script that another program runs, as `runpy` does, is in no module.
        for frame, _ in self._python.running_frames(heap):
            with contextlib.suppress(UnreadableError):
                address = heap.number(frame + heap.layout.frame_globals)
                if address not in self.namespaces:
                    self.namespaces[address] = _namespace_at(heap, address, "")

    def walk_program(self, walker: ctypes.CDLL) -> None:
        """The user's modules, and every running function."""
        for address in self.namespaces:
            walker.walker_exclude(address)
        users = [each for each in self.namespaces.values() if each.is_users]
        for each in sorted(users, key=lambda each: each.name != "__main__"):
            root = walker.walker_add_root(NOBODY, each.address, Root.GLOBALS, LEAST_OF_USER)
            walker.walker_add_globals(root, each.address)
            walker.walker_run(Stage.CONTAINERS)
        frames = list(self._frames())
        for frame in frames:
            _walk_frame(walker, NOBODY, frame.code, frame.users_values, LEAST_OF_USER)
        walker.walker_run(Stage.INDIRECT)
        rest = walker.walker_add_root(NOBODY, 0, Root.LIBRARY_FRAMES, 0)
        for frame in frames:
            _walk_frame(walker, rest, frame.code, frame.library_values, LEAST_OF_LIBRARY)
        walker.walker_run(Stage.GRAPHS)

    def walk_libraries(self, walker: ctypes.CDLL) -> None:
        """One module at a time, in the order of their imports. So each is mostly the first to reach
        what it defines, and the walk stays in the few pages that hold it.
        """
        libraries = walker.walker_add_root(NOBODY, 0, Root.LIBRARIES, 0)
        for each in self.namespaces.values():
            if not each.is_users:
                root = walker.walker_add_root(
                    libraries, each.address, Root.GLOBALS, LEAST_OF_LIBRARY
                )
                walker.walker_add_globals(root, each.address)
                walker.walker_run(Stage.GRAPHS)

    def _frames(self) -> Iterator["_Frame"]:
        heap, self.running = self._python.heap(), set()
        for address, code in self._python.running_frames(heap):
            with contextlib.suppress(UnreadableError):
                values = variables.values_in(heap, address, code)
                if is_users_file(variables.file_name(heap, code)):
                    self.running.add(variables.function_name(heap, code).rpartition(".")[2])
                    yield _Frame(code, [], values)
                else:
                    # `asyncio.run` holds the user's main coroutine, whether that runs or waits.
                    yield _Frame(
                        code, values, [each * _is_coroutine(heap, each) for each in values]
                    )


class _Frame(NamedTuple):
    code: int
    library_values: list[int]
    users_values: list[int]


def _walk_frame(
    walker: ctypes.CDLL, parent: int, code: int, values: list[int], least_size: int
) -> None:
    if any(values):
        root = walker.walker_add_root(parent, code, Root.FRAME, least_size)
        for position, value in enumerate(values):
            walker.walker_add_local(root, position, value)
        walker.walker_run(Stage.CONTAINERS)


def _is_coroutine(heap: Heap, value: int) -> bool:
    try:
        return bool(value) and heap.type_name(value) == "coroutine"
    except UnreadableError:
        return False


def _namespace_of(heap: Heap, name: str, module: int) -> Namespace:
    """`sys.modules` may hold anything, but only a module has a dict as its first field."""
    return _namespace_at(heap, heap.field(module, 0), name)


def _namespace_at(heap: Heap, address: int, name: str) -> Namespace:
    first = heap.by_name(address, _FIRST_GLOBALS)
    own_name = name if name == "__main__" else heap.string(first.get("__name__", 0))
    return Namespace(address, own_name or name, heap.string(first.get("__file__", 0)) or "")
