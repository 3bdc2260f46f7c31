"""Work that is not where it should be, while a GPU stands free."""

import re
from collections.abc import Iterator

from liveprof.analysis.findings.finding import LEAST_DURATION, Case, Finding
from liveprof.analysis.findings.gpu.readings import mean_of
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.gpus import GpuRow
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.analysis.stacks.hot_places import hottest_place
from liveprof.analysis.views.gpu_memory import gpu_of
from liveprof.text import formatting

KIND = "wrong-device"
PERIODS = tuple(Period)

FREE_PERCENT, FREE_MEMORY = 5, 0.1  # A GPU is free if it is less busy and less full than this.
LEAST_MODEL = 1 << 20
LEAST_ARITHMETIC = 0.25  # Of the time.

_ARITHMETIC = re.compile(r"aten::\w*(mm|matmul|linear|conv|attention|lstm|gru|rnn)")


def find(case: Case) -> Iterator[Finding]:
    if case.metrics.hooked >= LEAST_DURATION and (free := _free_gpus(case)):
        yield from _model_on_the_cpu(case, free[0])
        yield from _ranks_on_one_gpu(case, free)


def _free_gpus(case: Case) -> list[GpuRow]:
    """Among those that it may use, as far as CUDA_VISIBLE_DEVICES tells."""
    visible = dict(case.process.definition.settings).get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1"):
        return []
    return [
        row
        for row in case.snapshot.gpus
        if row.host == case.process.definition.host
        and (percent := mean_of(case, row, "utilization")) is not None
        and percent < FREE_PERCENT
        and (row.state.memory_used or 0) < FREE_MEMORY * (row.state.memory_total or 0)
        and (not visible or _is_among(row, visible) or row.is_ours)
    ]


def _is_among(row: GpuRow, visible: str) -> bool:
    names = filter(None, (each.strip() for each in visible.split(",")))
    return any(each == row.state.label or row.state.uuid.startswith(each) for each in names)


def _model_on_the_cpu(case: Case, gpu: GpuRow) -> Iterator[Finding]:
    process, metrics = case.process, case.metrics
    # A job that has a model on a GPU too has put this one on the CPU on purpose.
    if process.loader is not None or any(map(_main_device, case.companions)):
        return
    time = sum(op.self_time for op in metrics.ops if _ARITHMETIC.match(op.name))
    share = min(time / metrics.hooked, 1.0)
    if (process.parameter_bytes or 0) < LEAST_MODEL or share < LEAST_ARITHMETIC:
        return
    evidence = (
        f"The model's {formatting.size(process.parameter_bytes)} of parameters are on the CPU, "
        f"where its matrix products take {formatting.percent(share)} of the time. "
        f"GPU {gpu.state.label} ({gpu.state.name}) is free."
    )
    if any("+cpu" in (each.version or "") for each in process.engines):
        advice = "This PyTorch is built for the CPU only. Install a CUDA build."
    else:
        advice = 'Move the model and each batch with .to("cuda").'
    place = hottest_place(s for s in metrics.samples if s.activity is Activity.OPS)
    yield case.finding(KIND, "cpu", evidence, advice)._replace(place=place, stake=share)


def _main_device(process: ProcessSnapshot) -> str | None:
    """The GPU that has most of its tensors."""
    sizes = [
        (each.allocated, each.device) for each in process.pools if each.allocated >= LEAST_MODEL
    ]
    sizes += [(0, each.device) for each in process.parameters if each.device != "cpu"]
    return max(sizes)[1] if sizes else None


def _ranks_on_one_gpu(case: Case, free: list[GpuRow]) -> Iterator[Finding]:
    ranks = [row.process for row in case.workers if row.is_a_rank]
    local = [each for each in ranks if each.definition.host == case.process.definition.host]
    local = [each for each in local if case.ran_along_with(each)]
    if len(local) < 2 or local[0].origin != case.process.origin:
        return
    first, *others = (gpu_of(e, _main_device(e) or "", case.snapshot.gpus) for e in local)
    if not first or any(each is not first for each in others):
        return
    if labels := [each.state.label for each in free if each is not first]:
        evidence = (
            f"All {len(local)} ranks on this host work on GPU {first.state.label}, while GPU "
            f"{formatting.listed(labels)} {'is' if len(labels) == 1 else 'are'} free."
        )
        advice = 'Call torch.cuda.set_device(int(os.environ["LOCAL_RANK"])) before any use of CUDA.'
        numbers = tuple(each.definition.rank or 0 for each in local)
        finding = case.finding(KIND, "ranks", evidence, advice)
        yield finding._replace(ranks=numbers, stake=1 - 1 / min(len(local), len(labels) + 1))
