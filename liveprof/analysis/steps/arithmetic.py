"""How much arithmetic a process does each second, beside the most that its GPU could."""

import re
from typing import NamedTuple

from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot
from liveprof.protocol.clock import SECOND

_TERA, _GIGA = 10**12, 10**9
# Dense bfloat16 FLOP/s and bytes a second, by the pattern of a name. The first that fits counts.
_PEAKS: dict[str, tuple[int, int | None]] = {
    "A100-SXM4-80GB": (312 * _TERA, 2039 * _GIGA),
    "A100[- ].*": (312 * _TERA, None),
    "H100 PCIe": (756 * _TERA, None),
    "H100 80GB HBM3": (989 * _TERA, 3350 * _GIGA),
    "H200": (989 * _TERA, 4800 * _GIGA),
    "B200": (2250 * _TERA, 8000 * _GIGA),
    "L40S": (362 * _TERA, 864 * _GIGA),
    "L4": (121 * _TERA, 300 * _GIGA),
    "GeForce RTX 4090": (165 * _TERA, 1008 * _GIGA),
}


class Arithmetic(NamedTuple):
    """Rates are for each second of wall time."""

    flop_rate: float
    byte_rate: float
    covered: float  # The share of the time of all ops that those with FLOPs have.
    peak_flop_rate: int | None
    peak_byte_rate: int | None


def arithmetic_of(process: ProcessSnapshot, metrics: Metrics) -> Arithmetic | None:
    counted = [op for op in metrics.ops if op.flops is not None]
    if not (counted and metrics.hooked):
        return None
    # On a GPU, an op's time on the host says nothing of its work.
    on_gpu = sum(op.gpu_self or 0 for op in metrics.ops)
    time = sum((op.gpu_total or 0) if on_gpu else op.total_time for op in counted)
    whole = (
        on_gpu
        or sum(op.self_time for op in metrics.ops if op.device == "cpu" and not op.is_label)
        or 1
    )
    return Arithmetic(
        sum(op.flops or 0 for op in counted) * SECOND / metrics.hooked,
        sum(op.moved_bytes or 0 for op in counted) * SECOND / metrics.hooked,
        min(time / whole, 1),
        *_peaks_of(process, metrics),
    )


def _peaks_of(process: ProcessSnapshot, metrics: Metrics) -> tuple[int | None, int | None]:
    """Of the GPUs that it has tensors on, if all of the host's are of one known kind."""
    count = sum(each.device.startswith("cuda") for each in metrics.memory)
    names = {each.name for each in process.gpus}
    if count and len(names) == 1:
        (name,) = names
        for model, (flops, bandwidth) in _PEAKS.items():
            if re.fullmatch(f"NVIDIA {model}", name):
                return count * flops, bandwidth and count * bandwidth
    return None, None
