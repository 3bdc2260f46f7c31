"""How many items a container has, and how many it can have."""

import re

from liveprof.walker.classes import Classes

_SIZED = ("list", "tuple", "dict", "collections.deque")
_SETS = ("set", "frozenset")
_LRU_CACHE = "functools._lru_cache_wrapper"
# The fields after the header, which are the same in every Python that liveprof knows.
_SET_LENGTH, _DEQUE_BOUND, _LRU_CACHE_DICT, _LRU_CACHE_BOUND = 1, 6, 7, 10
# `queue.Queue`, `asyncio.Queue` and the caches of most libraries call their bound so.
_BOUND = re.compile(r"(.*_)?(max_?size|maxlen|capacity)")
_STORE = re.compile("queue|cache|buffer|pool|memory|lru", re.IGNORECASE)


def length(classes: Classes, obj: int) -> int | None:
    """Returns None for an object that is no container."""
    heap = classes.heap
    for name in classes.names(obj):
        if name in _SIZED:
            return heap.field(obj, 0)
        if name in _SETS:
            return heap.field(obj, _SET_LENGTH)
        if name == _LRU_CACHE:
            return heap.field(heap.field(obj, _LRU_CACHE_DICT), 0)
    return None


def bound(classes: Classes, container: int, holder: int) -> int | None:
    """`holder` is the instance that has the container as an attribute, or 0."""
    heap, names = classes.heap, classes.names(container)
    bounds: list[int | None] = []
    if "collections.deque" in names:
        bounds.append(heap.field(container, _DEQUE_BOUND))
    if _LRU_CACHE in names:
        bounds.append(heap.field(container, _LRU_CACHE_BOUND))
    # On any other class, such an attribute may be the size of an image or of a text.
    is_a_store = holder and any(map(_STORE.search, classes.names(holder)))
    for each in (container, holder) if is_a_store else (container,):
        attributes = heap.attributes(each).items()
        bounds += (heap.count(value) for name, value in attributes if _BOUND.fullmatch(name))
    least = max(length(classes, container) or 0, 1)
    return next((each for each in bounds if each and each >= least), None)
