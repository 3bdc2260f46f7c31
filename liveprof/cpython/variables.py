"""A function's variables: its locals, then its cells, then those that it takes from a closure."""

from liveprof.cpython.heap import MAX_ITEMS, Heap
from liveprof.cpython.layout import TAG_BITS

MAX_VARIABLES = 256


def values_in(heap: Heap, frame: int, code: int) -> list[int]:
    """A variable that is not set gives 0."""
    count = min(len(_name_objects(heap, code)), MAX_VARIABLES)
    return [value & ~TAG_BITS for value in heap.words(frame + heap.layout.frame_locals, count)]


def names_in(heap: Heap, code: int) -> list[str]:
    return [heap.string(each) or "?" for each in _name_objects(heap, code)]


def function_name(heap: Heap, code: int) -> str:
    """With its class, from Python 3.11, but without any function that encloses it."""
    layout = heap.layout
    name = heap.string(heap.number(code + (layout.code_qualified_name or layout.code_name)))
    return (name or "?").rpartition("<locals>.")[2]


def file_name(heap: Heap, code: int) -> str:
    return heap.string(heap.number(code + heap.layout.code_file)) or ""


def _name_objects(heap: Heap, code: int) -> list[int]:
    layout = heap.layout
    fields = filter(None, (layout.code_local_names, layout.code_cell_names, layout.code_free_names))
    return [name for field in fields for name in heap.parts(heap.number(code + field), MAX_ITEMS)]
