"""One process's heap, walked as often as it is asked for."""

import contextlib
import ctypes
import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from liveprof.cpython.heap import WORD, UnreadableError
from liveprof.cpython.interpreter import Interpreter
from liveprof.engines.torch import state as torch_state
from liveprof.engines.torch.allocators import TorchAllocators
from liveprof.linux import proc
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory
from liveprof.linux.resident import Resident, resident
from liveprof.protocol.events.gpu import MemoryPool
from liveprof.walker import library, regions
from liveprof.walker.classes import Classes
from liveprof.walker.library import Backing, Flaw
from liveprof.walker.owners import FoundOwner, Owners
from liveprof.walker.roots import Root, Roots
from liveprof.walker.tree import Node, tree_of

_STORAGE_VTABLE = "_ZTVN3c1011StorageImplE"
_DEVICE_LIBRARY = re.compile(r"/libc10_(cuda|hip|xpu)\.so$")


class Holdings(NamedTuple):
    """What some roots keep."""

    found: Counter[tuple[str, str, Backing]]  # Resident bytes, by device and kind too.
    owners: list[FoundOwner]
    objects: int


class UsersCode(NamedTuple):
    files: list[str]
    running: set[str]  # The names of functions.


class Walk(NamedTuple):
    resident: Resident  # As the walk began.
    program: Holdings  # With what nobody keeps.
    libraries: Holdings | None  # Only in a full walk.
    flaws: Flaw
    knows_allocator: bool
    knows_tensors: bool
    users_code: UsersCode
    modules: int
    pools: list[MemoryPool]  # As the walk began.
    pinned: int | None
    are_gpus_inherited: bool | None


class HeapWalker:
    """Only one walk can be under way in a process of ours, whichever walker makes it."""

    def __init__(self, pid: int, memory: Memory, python: Interpreter) -> None:
        self._pid, self._memory, self._python = pid, memory, python
        self._roots, self._classes = Roots(python), Classes(python.heap())
        self._torch = library.TorchLayout()
        self._allocators = TorchAllocators(python)
        self._stray_pages: list[int] = []

    def gpu_pools(self) -> list[MemoryPool]:
        """This is cheap, so it can tell when another walk is due."""
        with contextlib.suppress(UnreadableError):
            return self._allocators.pools() if self._has_devices else []
        return []

    @property
    def _has_devices(self) -> bool:
        return any(map(_DEVICE_LIBRARY.search, self._python.libraries))

    def walk(self, cpu_time_limit: int, *, is_full: bool, counts_only_copies: bool) -> Walk:
        """Libraries hold most objects and seldom change, so only a full walk includes them.

        Raises UnreadableError while Python starts or exits, and OSError once it has gone.
        """
        self._roots.find_namespaces()
        knows_tensors = self._measure_torch()
        self._classes.heap, mappings = self._python.heap(), MemoryMap.of(self._pid)
        all_bins = regions.malloc_bins(self._classes.heap, mappings)
        before, pools = resident(self._pid), self.gpu_pools()
        with self._request(mappings) as request:
            request.cpu_time_limit, request.counts_only_copies = cpu_time_limit, counts_only_copies
            tree, flaws = self._run(request, all_bins, is_full=is_full)
        self._classes.heap, namespaces = self._python.heap(), self._roots.namespaces
        owners = Owners(self._classes, namespaces)
        libraries = [each for each in tree.children if each.label == Root.LIBRARIES]
        program = [each for each in tree.children if each.label != Root.LIBRARIES]
        users_files = [each.file for each in namespaces.values() if each.is_users and each.file]
        walk = Walk(
            resident=before,
            program=_holdings(owners, program, tree),
            libraries=_holdings(owners, libraries) if is_full else None,
            flaws=flaws,
            knows_allocator=bool(all_bins),
            knows_tensors=knows_tensors,
            users_code=UsersCode(users_files, self._roots.running),
            modules=len(namespaces),
            pools=pools,
            pinned=self._allocators.pinned() if pools else None,
            are_gpus_inherited=self._allocators.is_inherited() if self._has_devices else None,
        )
        # A walk that Python has not outlived would replace the last good one with a part of it.
        self._roots.require_running(self._python.heap())
        return walk

    def _run(
        self, request: library.Request, all_bins: list[int], *, is_full: bool
    ) -> tuple[Node, Flaw]:
        walker = library.load()
        try:
            if walker.walker_begin(ctypes.byref(request)):
                # The bins change fastest, so they are read while the mappings are still right.
                for bins in all_bins:
                    walker.walker_add_free_chunks(bins)
                self._roots.walk_program(walker)
                if is_full:
                    self._roots.walk_libraries(walker)
                self._find_stray_tensors(walker, is_full=is_full)
                if result := walker.walker_finish():
                    return tree_of(result.contents), Flaw(result.contents.flaws)
            raise UnreadableError("there is no memory left for a walk")
        finally:
            walker.walker_end()

    def _find_stray_tensors(self, walker: ctypes.CDLL, *, is_full: bool) -> None:
        """Between full walks, only the pages that have had any are searched."""
        root = walker.walker_add_root(library.NOBODY, 0, Root.STRAY_TENSORS, 1)
        pages, self._stray_pages = self._stray_pages, []
        if is_full:
            walker.walker_find_stray_tensors(root)
        for page in () if is_full else pages:
            walker.walker_find_stray_tensors_in(root, page)

    @contextlib.contextmanager
    def _request(self, mappings: MemoryMap) -> Iterator[library.Request]:
        found, layout = regions.regions_in(mappings), self._python.layout
        fields = (getattr(layout, name) for name, *_ in library.PythonLayout._fields_)
        with contextlib.ExitStack() as stack:
            pagemap = -1
            with contextlib.suppress(FileNotFoundError, PermissionError):
                pagemap = os.open(proc.path(self._pid, "pagemap"), os.O_RDONLY)
                stack.callback(os.close, pagemap)
            yield library.Request(
                memory=self._memory.fileno(),
                pagemap=pagemap,
                regions=(library.Region * len(found))(*found),
                region_count=len(found),
                python=library.PythonLayout(*fields),
                torch=self._torch,
                shape_of=library.Classifier(self._classes.shape_of),
                class_of=library.Classifier(self._classes.class_of),
                on_stray_tensors=library.PageCallback(lambda page: self._stray_pages.append(page)),
            )

    def _measure_torch(self) -> bool:
        """Returns False if the process has PyTorch, but its tensors cannot be read."""
        python = self._python
        has_torch = any(path.endswith("/libtorch_python.so") for path in python.libraries)
        if has_torch and not self._torch.storage:
            with contextlib.suppress(UnreadableError):
                layout = torch_state.tensor_layout(python, python.heap(), 0)
                vtable = python.native_symbol("libc10.so", _STORAGE_VTABLE)
                # An object points past the first two words of its vtable.
                self._torch = library.TorchLayout(
                    layout.storage, layout.data, vtable and vtable + 2 * WORD
                )
        self._torch.has_devices = self._has_devices
        return bool(self._torch.storage) or not has_torch


def _holdings(owners: Owners, roots: list[Node], *unowned: Node) -> Holdings:
    nodes = [*unowned, *(each for root in roots for each in root.with_descendants())]
    found: Counter[tuple[str, str, Backing]] = Counter()
    for charge in (each for node in nodes for each in node.charges):
        found[charge.device, charge.kind, charge.backing] += charge.resident
    return Holdings(found, owners.find(roots), sum(each.objects for each in nodes))
