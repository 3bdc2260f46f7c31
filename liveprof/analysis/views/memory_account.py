"""The memory account of several processes together."""

import bisect
from collections import Counter
from collections.abc import Sequence

from liveprof.analysis.model.basics import TIME_STEP
from liveprof.analysis.model.rows.gpus import GpuRow
from liveprof.analysis.model.rows.memory_account import OwnerRow, Part, PeakRow
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.analysis.views import gpu_memory
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import memory as m
from liveprof.text import formatting

GPUS_DESCRIBED = 2
_MEANINGS = {
    m.PARAMETERS: "the models' parameters",
    m.GRADIENTS: "their gradients",
    m.OPTIMIZER: "the optimizers' state",
    m.OTHER_TENSORS: "activations, buffers, data and results",
    m.ALLOCATOR_CACHE: "freed, but kept by the allocator",
    m.ARRAYS: "the data of NumPy, JAX and array.array",
    m.PYTHON: "objects, strings and containers",
    m.SHARED: "in /dev/shm and the like",
    m.FILES: "libraries and mapped files",
    m.OTHER: "native code's, and whatever is unknown",
}


def meaning_of(device: str, kind: str) -> str:
    is_rest_of_gpu = device != m.HOST and kind == m.OTHER
    return "the context, NCCL and other libraries" if is_rest_of_gpu else _MEANINGS[kind]


def present(processes: Sequence[ProcessSnapshot]) -> list[ProcessSnapshot]:
    """Those whose memory can be added up: the living, or else those that ended last."""
    living = [each for each in processes if not each.ending]
    last = max((each.time for each in processes), default=0)
    return living or [each for each in processes if each.time >= last - 2 * SECOND]


def parts_of(processes: Sequence[ProcessSnapshot]) -> dict[Part, int]:
    """The host's come first, and the kinds are in their usual order. Unknown ones are left out."""
    sums: Counter[Part] = Counter()
    for account in filter(None, (each.account for each in processes)):
        sums.update(account.parts)
    known = (part for part in sums if part[1] in m.KINDS)
    order = sorted(known, key=lambda part: (part[0] != m.HOST, part[0], m.KINDS.index(part[1])))
    return {part: sums[part] for part in order}


def total_on(device: str, parts: dict[Part, int]) -> int:
    return sum(size for (its_device, _), size in parts.items() if its_device == device)


def parts_at(processes: Sequence[ProcessSnapshot], device: str, time: int) -> Counter[str]:
    """By kind, from the last measurement before this time of each process that lived then."""
    sums: Counter[str] = Counter()
    for process in processes:
        if process.account and not (process.ending and process.time < time):
            for kind in m.KINDS:
                history = process.account.history.get((device, kind), ())
                if later := bisect.bisect_left(history, (time // TIME_STEP + 1,)):
                    sums[kind] += history[later - 1][1]
    return sums


def owners_of(processes: Sequence[ProcessSnapshot]) -> list[OwnerRow]:
    """The largest first."""
    rows = (row for each in processes for row in each.owners)
    return sorted(rows, key=lambda row: -row.owner.bytes)


def basis_of(processes: Sequence[ProcessSnapshot]) -> str:
    accounts = [each.account for each in processes if each.account]
    return "PSS" if any(each.summary.proportional for each in accounts) else "resident"


def caveats_of(processes: Sequence[ProcessSnapshot]) -> list[str]:
    """A small fork's lack of a walk is no flaw, since its parent has the owners."""
    summaries = [each.account.summary for each in processes if each.account]
    said = [each.caveat for each in summaries if each.caveat and each.copied is None]
    if swapped := sum(each.swapped for each in summaries):
        said.append(f"Another {formatting.size(swapped)} is swapped out.")
    if summaries and (missing := len(processes) - len(summaries)):
        said.append(f"{missing} of the {len(processes)} processes have not been measured.")
    return list(dict.fromkeys(said))


def about_gpus(processes: Sequence[ProcessSnapshot], gpus: Sequence[GpuRow]) -> list[str]:
    """Of the fullest GPUs, and of the host's memory that is pinned for them."""
    rows = [row for each in processes for row in gpu_memory.gpu_memory_of(each, gpus)]
    fullest = sorted(rows, key=lambda row: -(row.fullness or 0))[:GPUS_DESCRIBED]
    said = list(filter(None, map(gpu_memory.describe, fullest)))
    if pinned := sum(each.account.summary.pinned or 0 for each in processes if each.account):
        said.append(f"{formatting.size(pinned)} of the host's memory is pinned.")
    return said


def phases_at(peak: PeakRow) -> str:
    """Such as "forward 71%, backward 22%"."""
    sums: Counter[str] = Counter()
    for site in peak.sites:
        sums[site.phase or "small tensors"] += site.bytes
    shares = ((phase, size / peak.bytes) for phase, size in sums.most_common())
    return ", ".join(f"{phase} {formatting.percent(share)}" for phase, share in shares)
