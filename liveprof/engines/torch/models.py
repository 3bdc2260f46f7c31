"""Lists the program's `nn.Module`s and their parameters, from its memory.

The heap is never searched. A model is found if the hooks have seen it being called, or if it is at
most 2 references away from a variable of the script or of a running function.
"""

import contextlib
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from liveprof.cpython.heap import WORD, Heap, UnreadableError
from liveprof.cpython.interpreter import Interpreter
from liveprof.engines.torch.state import device_name
from liveprof.protocol.events.core import Shape
from liveprof.protocol.plan import ModulePlace, TensorLayout

MAX_LISTED = 65536
MAX_LISTING_BYTES = 5 << 20
MAX_OBJECTS = 2000  # How many objects are checked at each step away from the variables.
MAX_STEPS = 2
MAX_CONTAINER_ITEMS = 32  # A longer container is taken to hold data, not models.
_ROW_BYTES = 120  # The size of a row, without its names.
_INLINE_RANK, _MAX_RANK = 5, 64
_DEVICE_OFFSET = 3 * WORD  # In a storage, the device follows the data, its owner and its deleter.
_NOT_HOLDERS = ("module", "type", "function")

Tree = dict[int, str]  # The path of each module, by its address. The root comes first.


class FoundParameter(NamedTuple):
    module: str
    name: str
    storage: int
    data: int
    offset: int
    device: str
    bytes: int
    dtype: str
    shape: Shape


class Listing(NamedTuple):
    roots: list[int]
    modules: list[ModulePlace]
    parameters: list[FoundParameter]
    is_whole: bool


class ModelReader:
    """It caches what it reads, so make a new one for each listing."""

    def __init__(self, python: Interpreter, heap: Heap, layout: TensorLayout) -> None:
        self._python = python
        self._heap = heap
        self._layout = layout
        modules = python.modules(heap)
        self._script = modules.get("__main__", 0)
        self._module_type = heap.follow(modules.get("torch.nn", 0), "Module")
        self._tensor_type = heap.follow(modules.get("torch", 0), "Tensor")
        self._fields: dict[int, dict[str, int]] = {}

    def list_models(self, candidates: Iterable[int]) -> Listing:
        """`candidates` are addresses of modules seen earlier, which may have been freed since."""
        listing = Listing([], [], [], is_whole=True)
        size = 0
        classes: Counter[str] = Counter()
        for position, tree in enumerate(self._models({*candidates, *self._near_variables()})):
            listing.roots.append(root := next(iter(tree)))
            classes[kind := self._heap.type_name(root)] += 1
            label = kind if classes[kind] == 1 else f"{kind}#{classes[kind]}"
            # The largest model's paths are those of `named_modules()`.
            prefix = f"{label}." if position else ""
            for module, path in tree.items():
                name = prefix + path if path else label
                rows = list(self._tensors_of(module, name, prefix + path + "." * bool(path)))
                size += (2 * len(name) + _ROW_BYTES) * (1 + len(rows))
                count = len(listing.modules) + len(listing.parameters) + len(rows)
                if size > MAX_LISTING_BYTES or count >= MAX_LISTED:
                    return listing._replace(is_whole=False)
                listing.modules.append(ModulePlace(module, self._heap.type_of(module), 0, name))
                listing.parameters.extend(rows)
        return listing

    def _is_module(self, thing: int) -> bool:
        return self._heap.is_instance(thing, self._module_type)

    def _near_variables(self) -> Iterator[int]:
        """Finds the modules near variables, so that a model is named even before its first call."""
        heap = self._heap
        things: Iterable[int] = itertools.chain(
            heap.attributes(self._script).values(), self._python.local_variables(heap)
        )
        for step in range(MAX_STEPS + 1):
            held: list[int] = []
            for thing in dict.fromkeys(itertools.islice(things, MAX_OBJECTS)):
                with contextlib.suppress(UnreadableError):
                    value = heap.field(thing, 0) if heap.type_name(thing) == "cell" else thing
                    if self._is_module(value):
                        yield value
                    elif step < MAX_STEPS and heap.type_name(value) not in _NOT_HOLDERS:
                        held += heap.parts(value, MAX_CONTAINER_ITEMS)
            things = held

    def _models(self, candidates: set[int]) -> Iterator[Tree]:
        """The trees that are not part of another, the largest first."""
        trees = [self._tree(each) for each in sorted(candidates) if self._is_module(each)]
        covered: set[int] = set()
        for tree in sorted(trees, key=len, reverse=True):
            if next(iter(tree)) not in covered:
                covered.update(tree)
                yield tree

    def _tree(self, root: int) -> Tree:
        tree: Tree = {}
        unvisited = [(root, "")]
        while unvisited and len(tree) <= MAX_LISTED:
            module, path = unvisited.pop()
            if module not in tree:
                tree[module] = path
                unvisited += [
                    (child, f"{path}.{name}".lstrip("."))
                    for name, child in reversed(self._members(module, "_modules").items())
                    if self._is_module(child)
                ]
        return tree

    def _members(self, module: int, kind: str) -> dict[str, int]:
        """Empty for a module that is being built or freed, or that TorchScript keeps in C++."""
        try:
            if module not in self._fields:
                self._fields[module] = self._heap.attributes(module)
            return self._heap.by_name(self._fields[module].get(kind, 0))
        except UnreadableError:
            return {}

    def _tensors_of(self, module: int, label: str, prefix: str) -> Iterator[FoundParameter]:
        members = self._members(module, "_parameters") | self._members(module, "_buffers")
        for name, tensor in members.items():
            if self._heap.is_instance(tensor, self._tensor_type):
                # A sparse tensor has no storage to read.
                with contextlib.suppress(UnreadableError):
                    if found := self._describe(tensor, label, prefix + name):
                        yield found

    def _describe(self, tensor: int, module: str, name: str) -> FoundParameter | None:
        heap, layout = self._heap, self._layout
        tensor = heap.follow(tensor, "_local_tensor") or tensor  # A DTensor's own part.
        # Older versions have a flag before the pointer, for whether it is borrowed.
        inner = heap.field(tensor, 0) if heap.field(tensor, 0) > 1 else heap.field(tensor, 1)
        storage = heap.number(inner + layout.storage)
        data, rank = heap.number(storage + layout.data), heap.number(inner + layout.sizes)
        offset, code = (
            heap.number(inner + layout.storage_offset),
            heap.number(inner + layout.dtype, 2),
        )
        if not (data > 0 and 0 <= rank <= _MAX_RANK and 0 <= code < len(layout.dtypes)):
            return None
        sizes = inner + layout.sizes + WORD
        shape = heap.words(sizes if rank <= _INLINE_RANK else heap.number(sizes), rank)
        dtype = layout.dtypes[code]
        size = math.prod(shape) * element_size(dtype)
        if min(*shape, offset, 0) < 0 or size >> 63:
            return None
        return FoundParameter(
            module, name, storage, data, offset, self._device(storage), size, dtype, shape
        )

    def _device(self, storage: int) -> str:
        return device_name(*self._heap.read(storage + self._layout.data + _DEVICE_OFFSET, 2))


def element_size(dtype: str) -> int:
    """The first number in a dtype's name is its bits. Dtypes under 8 bits take a byte."""
    bits = re.search(r"\d+", dtype)
    return max(int(bits[0]) // 8, 1) if bits else 1
