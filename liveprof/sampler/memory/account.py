"""Divides the bytes that the kernel counts for a process among the kinds of the account."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from liveprof.linux.resident import Resident, Sharing
from liveprof.protocol.events import memory as m
from liveprof.protocol.events.gpu import MemoryPool
from liveprof.walker.library import Backing

# The program runs on during a walk, so more can be found than was ever resident at once. Then the
# kinds that change fastest give way.
_STEADIEST_FIRST = (
    *(m.PARAMETERS, m.OPTIMIZER, m.PYTHON, m.ARRAYS),
    *(m.GRADIENTS, m.OTHER_TENSORS, m.ALLOCATOR_CACHE),
)
_MODELS_KINDS = (m.PARAMETERS, m.GRADIENTS, m.OPTIMIZER)
_LEFTOVERS = {Backing.ANONYMOUS: m.OTHER, Backing.FILE: m.FILES, Backing.SHARED: m.SHARED}


def share_in_job(own: Resident, sharing: Sharing, parents_excess: int | None) -> Resident:
    """The shares of a job's processes add up to their PSS.

    A parent is charged in full with what its forks have inherited, so that a model or a data set
    stays whole. `parents_excess` is the part of that which this fork is let off.
    """
    if parents_excess is None:
        return sharing.proportional._replace(anonymous=own.anonymous)
    anonymous = max(sharing.proportional.anonymous - parents_excess, sharing.private)
    return sharing.proportional._replace(anonymous=anonymous)


def parts_of(
    share: Resident, found: Counter[tuple[str, str, Backing]], known_kinds: Collection[str]
) -> list[m.MemoryPart]:
    left = dict(zip(Backing, share, strict=True))
    parts: Counter[tuple[str, str]] = Counter()
    for kind in (each for each in _STEADIEST_FIRST if each in known_kinds):
        for backing in Backing:
            # Batches on their way from a loader are what "shared" is there to show.
            if backing is not Backing.SHARED or kind in _MODELS_KINDS:
                taken = min(found[m.HOST, kind, backing], left[backing])
                parts[m.HOST, kind] += taken
                left[backing] -= taken
    for backing, kind in _LEFTOVERS.items():
        parts[m.HOST, kind] = left[backing]
    return [m.MemoryPart(*key, size) for key, size in parts.items()]


def parts_on_gpus(
    found: Counter[tuple[str, str, Backing]], pools: Sequence[MemoryPool]
) -> Iterator[m.MemoryPart]:
    """Where the allocator's own figures are known, a device's parts add up to what it reserves."""
    by_device = {each.device: each for each in pools}
    for device in sorted({*by_device, *(device for device, _, _ in found)} - {m.HOST}):
        sizes = {kind: found[device, kind, Backing.ANONYMOUS] for kind in m.TENSOR_KINDS}
        if pool := by_device.get(device):
            left = pool.allocated
            for kind in (each for each in _STEADIEST_FIRST if each in _MODELS_KINDS):
                sizes[kind] = min(sizes[kind], left)
                left -= sizes[kind]
            sizes |= {m.OTHER_TENSORS: left, m.ALLOCATOR_CACHE: pool.reserved - pool.allocated}
        yield from (m.MemoryPart(device, kind, size) for kind, size in sizes.items())
