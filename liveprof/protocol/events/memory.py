"""The memory scope: where a process's bytes are, and who keeps them.

`core.py` says what may change in these.
"""

from typing import NamedTuple

from liveprof.protocol.schema import event, level

HOST = "cpu"

PARAMETERS, GRADIENTS, OPTIMIZER = "parameters", "gradients", "optimizer"
OTHER_TENSORS, ALLOCATOR_CACHE, ARRAYS = "other-tensors", "allocator-cache", "arrays"
PYTHON, SHARED, FILES, OTHER = "python", "shared", "files", "other"
TENSOR_KINDS = (PARAMETERS, GRADIENTS, OPTIMIZER, OTHER_TENSORS)
KINDS = (*TENSOR_KINDS, ALLOCATOR_CACHE, ARRAYS, PYTHON, SHARED, FILES, OTHER)
GPU_KINDS = (*TENSOR_KINDS, ALLOCATOR_CACHE, OTHER)

# An owner in brackets is no variable. This one has what native code or garbage keeps.
NO_VARIABLE = "(tensors of no variable)"
# A container with up to this many items is a record with fields, and not a collection that fills.
FEW_ITEMS = 8


@level("memory_account")
class MemoryAccount(NamedTuple):
    """One measurement. Its parts and owners are in the same batch."""

    resident: int
    swapped: int
    reserved: int  # All the private memory that it may write to, whether touched or not.
    proportional: int | None  # The PSS. It is only read in a job of several processes.
    copied: int | None  # What a forked child no longer shares with its parent, or has added.
    objects: int | None  # How many the walk has met. None if there was no walk.
    is_full_walk: bool  # If not, what libraries' globals hold is taken from an earlier walk.
    cost: int  # The CPU time that this took, outside the target.
    caveat: str | None  # Why the walk is partial, or why there was none.
    maps_shm: bool  # It has files of /dev/shm mapped.
    age: int = 0  # In a keyframe, the time since it was measured.
    pinned: int | None = None  # What PyTorch has page-locked for copies to GPUs, with its cache.


@level("memory_part")
class MemoryPart(NamedTuple):
    """On the host, these add up to the process's share of memory. Unknown kinds are left out."""

    device: str
    kind: str
    bytes: int


@level("owner")
class Owner(NamedTuple):
    """A variable or an attribute, with all that is reached through it and no earlier one."""

    device: str
    path: str
    bytes: int  # On the host, only what is resident and not shared with a parent.
    size: int  # Also what was never touched, or is swapped out.
    items: int  # Those of a container, and otherwise 1.
    bound: int | None  # The most items that it can have.
    type: str
    kind: str  # The one that most of its size is of.
    shared: int  # The part of `bytes` that is in shared memory.
    graph_nodes: int  # Those of autograd that only it keeps alive.
    is_from_earlier_walk: bool = False
    file: str = ""  # These three are of a line that adds to it, once it has been seen to grow.
    line: int = 0
    function: str = ""


@event("peak")
class Peak(NamedTuple):
    """In the hooks scope: the most that the tensors which the hooks saw made have ever taken.

    Each site is a phase, the ids of a module and of a line, and bytes. Small tensors have none.
    """

    device: str
    bytes: int
    age: int
    sites: tuple[tuple[str, int, int, int], ...]


@level("ggml_buffer")
class GgmlBuffer(NamedTuple):
    """In the hooks scope: a buffer that a graph has used. `usage` is ggml's own code."""

    address: int
    size: int
    usage: int
