"""Measures one process's memory, and turns that into events."""

import time
from collections import Counter

from liveprof.linux import proc, resident
from liveprof.linux.process import ProcessHandle, Program
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import memory as m
from liveprof.protocol.schema import Event
from liveprof.sampler.memory import account, ggml_buffers
from liveprof.sampler.memory.owner_list import OwnerList
from liveprof.walker.library import Backing, Flaw
from liveprof.walker.walk import HeapWalker, Holdings, Walk

TIME_LIMIT, TIME_LIMIT_WHEN_ASKED = 3 * SECOND, 60 * SECOND  # Of CPU time, for one walk.
LEAST_WALKED_COPIES = 32 << 20  # A fork that has less of its own is not worth a walk.
UNEXPLAINED, NEW_MODULES = 16 << 20, 50  # Either calls for another full walk.

_FLAWS = {
    Flaw.TIME: "it was stopped at its time limit",
    Flaw.ROOM: "the heap has more parts than the walk has room for",
    Flaw.SWAP: "some of the heap is swapped out, and was left there",
    Flaw.TORN: "a container moved while it was read",
}
_NO_LIBRARIES = "it has yet to go through the globals of libraries"
_NO_TENSORS = "this PyTorch's tensors cannot be read"
_NO_PYTHON = "There was no walk, since it has no Python that liveprof can read."
_SMALL_FORK = "There was no walk, since this fork has little memory of its own."


class ProcessMemory:
    """Once the process has gone, its methods raise OSError."""

    def __init__(self, pid: int) -> None:
        stat = proc.stat(pid)
        self.pid = pid
        self.forked_from = stat.parent if stat.is_fork else None
        self.walker: HeapWalker | None = None
        self.buffers: list[m.GgmlBuffer] = []
        self._program = Program(ProcessHandle(pid, stat.start_ticks))
        self._owners = OwnerList(pid)
        self._libraries: Holdings | None = None  # From the last full walk.
        self._modules = self._modules_of_full_walk = 0
        self._flaws_of_libraries = Flaw(0)
        self._explained: range | None = None  # The sizes of "other" that full walks have left.
        self.wants_full_walk = False
        self._has_parent_used_gpus = self._is_parent_read = False

    @property
    def lacks_first_full_walk(self) -> bool:
        return not (self._libraries or self.forked_from)

    def size_on_gpus(self) -> int:
        """A cheap figure that changes when their accounts do."""
        pools = self.walker.gpu_pools() if self.walker else []
        return sum(each.allocated + each.reserved for each in pools)

    def compare_with_parent(self, parent: "ProcessMemory") -> None:
        self._is_parent_read = parent.walker is not None
        self._has_parent_used_gpus |= bool(parent.size_on_gpus())

    def measure(
        self, *, is_in_job: bool, parents_excess: int | None, is_full: bool, is_asked: bool
    ) -> list[Event]:
        """`parents_excess` is only for a fork whose parent is counted too. See `account.py`."""
        began = time.thread_time_ns()
        sharing = resident.sharing(self.pid) if is_in_job else None
        copied = sharing.private if sharing and parents_excess is not None else None
        is_worth_it = is_asked or copied is None or copied >= LEAST_WALKED_COPIES
        walk = self._walk(is_full, is_asked, copied is not None) if is_worth_it else None
        own = walk.resident if walk else resident.resident(self.pid)
        share = account.share_in_job(own, sharing, parents_excess) if sharing else own
        holdings = self._holdings_in(walk) if walk else Holdings(Counter(), [], 0)
        # A fork shares its parent's buffers, which are charged to that.
        in_buffers, buffers = ggml_buffers.measure(self.pid, self.buffers * (copied is None))
        kinds = [*self._known_kinds(walk), *ggml_buffers.KINDS * bool(buffers)]
        parts = account.parts_of(share, holdings.found + in_buffers, kinds)
        if walk:
            self._plan_full_walk(walk, parts)
        owns_gpus = walk and self._owns_gpus(walk)
        if walk and owns_gpus:
            parts += account.parts_on_gpus(holdings.found, walk.pools)
        devices = {each.device for each in parts}
        found = [each for each in holdings.owners if each.owner.device in devices]
        owners = self._owners.choose(found, walk.users_code) if walk else []
        summary = m.MemoryAccount(
            own.total,
            *resident.swapped_and_reserved(self.pid),
            proportional=sharing and sharing.proportional.total,
            copied=copied,
            objects=holdings.objects if walk else None,
            is_full_walk=bool(walk and walk.libraries),
            maps_shm=" /dev/shm/" in proc.read(self.pid, "maps"),
            caveat=self._caveat(walk) if walk else _SMALL_FORK if self.walker else _NO_PYTHON,
            pinned=walk.pinned if walk and owns_gpus else None,
            cost=time.thread_time_ns() - began,
        )
        if not self._program.is_running():
            raise ProcessLookupError
        return [summary, *parts, *sorted([*owners, *buffers], key=lambda each: -each.bytes)]

    def _owns_gpus(self, walk: Walk) -> bool:
        """A fork has copies of its parent's tensors, but none of their memory on a GPU."""
        if walk.are_gpus_inherited is not None:
            return not walk.are_gpus_inherited
        return not self.forked_from or (self._is_parent_read and not self._has_parent_used_gpus)

    def _walk(self, is_full: bool, is_asked: bool, is_fork: bool) -> Walk | None:
        """Raises UnreadableError if there is no result that is fit to show."""
        if not self.walker:
            return None
        limit = TIME_LIMIT_WHEN_ASKED if is_asked else TIME_LIMIT
        walk = self.walker.walk(limit, is_full=is_full, counts_only_copies=is_fork)
        if walk.flaws == Flaw.TORN:
            walk = self.walker.walk(limit, is_full=is_full, counts_only_copies=is_fork)
        return walk

    def _holdings_in(self, walk: Walk) -> Holdings:
        if self._libraries and _lasting(walk.program, self._libraries) > walk.resident.anonymous:
            self._libraries = self._explained = None  # They have freed much since.
        program, libraries = walk.program, walk.libraries or self._libraries
        if walk.libraries:
            self._flaws_of_libraries = walk.flaws
            earlier = [
                each._replace(owner=each.owner._replace(is_from_earlier_walk=True))
                for each in walk.libraries.owners
            ]
            self._libraries = walk.libraries._replace(owners=earlier)
        if not libraries:
            return program
        return Holdings(
            program.found + libraries.found,
            [*program.owners, *libraries.owners],
            program.objects + libraries.objects,
        )

    def _known_kinds(self, walk: Walk | None) -> list[str]:
        if not walk:
            return []
        return [
            m.ARRAYS,
            *[m.PYTHON] * bool(self._libraries or self.forked_from),
            *m.TENSOR_KINDS * walk.knows_tensors,
            *[m.ALLOCATOR_CACHE] * walk.knows_allocator,
        ]

    def _plan_full_walk(self, walk: Walk, parts: list[m.MemoryPart]) -> None:
        other = next(each.bytes for each in parts if each[:2] == (m.HOST, m.OTHER))
        if walk.libraries:
            self._modules_of_full_walk = walk.modules
        if walk.libraries or (self._explained is None and self.forked_from):
            known = self._explained or range(other, other)
            self._explained = range(min(known.start, other), max(known.stop, other + 1))
        is_importing = bool(self._modules) and walk.modules > self._modules + NEW_MODULES
        has_imported = self._libraries and walk.modules > self._modules_of_full_walk + NEW_MODULES
        # What a library has freed since still counts as its own, and so shrinks "other".
        usual = self._explained
        has_moved = not usual or not usual.start - UNEXPLAINED < other < usual.stop + UNEXPLAINED
        self.wants_full_walk = bool(has_moved or has_imported) and not is_importing
        self._modules = walk.modules

    def _caveat(self, walk: Walk) -> str | None:
        reasons = [
            text for flaw, text in _FLAWS.items() if flaw in walk.flaws | self._flaws_of_libraries
        ]
        reasons += [_NO_LIBRARIES] * (not self._libraries) + [_NO_TENSORS] * (
            not walk.knows_tensors
        )
        return f"The walk is partial: {'; '.join(reasons)}." if reasons else None


def _lasting(*holdings: Holdings) -> int:
    """The private bytes of the kinds that do not come and go during a walk."""
    kinds = (m.PARAMETERS, m.OPTIMIZER, m.ARRAYS, m.PYTHON)
    return sum(each.found[m.HOST, kind, Backing.ANONYMOUS] for each in holdings for kind in kinds)
