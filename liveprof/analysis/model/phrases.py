"""What screens and reports say of a process, in the same words."""

from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.activities import BACKWARD_NODE, Activity
from liveprof.analysis.model.rows.memory import OutOfMemoryRow
from liveprof.analysis.model.rows.ops import OpRow
from liveprof.analysis.model.rows.stacks import ThreadPosition
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import Ended
from liveprof.protocol.events.gpu import NO_DRIVER
from liveprof.protocol.events.memory import Owner
from liveprof.protocol.events.stacks import STOPPED, SampleRounds
from liveprof.text import formatting

MOST_DROPPED, LEAST_SAMPLES = 0.1, 200

_DOINGS = {
    Activity.OPS: "waits for ops",
    Activity.PYTHON: "runs Python",
    Activity.NATIVE: "runs native code",
    Activity.GC: "collects garbage",
    Activity.COMPILE: "compiles",
    Activity.GIL_WAIT: "waits for the GIL",
    Activity.DATA_WAIT: "waits for data",
    Activity.GPU_WAIT: "waits for the GPU",
    Activity.COLLECTIVE: "waits in a collective",
    Activity.CORE_WAIT: "waits for a core",
    Activity.IO: "waits for I/O",
    Activity.IDLE: "is idle",
}


def op_title(op: OpRow) -> str:
    return formatting.op_of_engine(op.name, op.engine) if op.shows_engine else op.name


def cores(process: ProcessSnapshot) -> str:
    if process.resources is None or process.cores is None:
        return "unknown cores"
    text = f"{round(process.cores, 2):g} core{'' if process.cores == 1 else 's'}"
    if process.cores < process.resources.cpus:
        return f"{text} by quota, of {process.resources.cpus}"
    is_quota_hidden = process.limits and not process.limits.is_quota_known
    return f"at most {text}" if is_quota_hidden else text


def limits(process: ProcessSnapshot) -> str | None:
    """What its cgroups allow it, such as "quota 2 cores, memory.max 4.00 GiB, under Slurm"."""
    known, resources = process.limits, process.resources
    if not (known and resources):
        return None
    values = {
        "quota": resources.quota and f"{resources.quota:g} cores",
        "cpuset": process.cpuset_size and known.cpuset,
        "memory.max": known.memory_max and formatting.size(known.memory_max),
        "memory.high": known.memory_high and formatting.size(known.memory_high),
    }
    parts = [f"{name} {value}" for name, value in values.items() if value]
    parts += [f"under {known.launcher}"] * bool(parts and known.launcher)
    kinds = {"quota": known.is_quota_known, "memory limit": known.is_memory_known}
    hidden = " or ".join(kind for kind, is_known in kinds.items() if not is_known)
    unknown = hidden and f"any {hidden} of the cgroups above is unknown"
    return "; ".join(filter(None, [", ".join(parts), unknown])) or "none"


def failure(row: OutOfMemoryRow) -> str:
    text = (
        f"{row.device} ran out of memory: {formatting.site(row.op, row.line)} "
        f"asked for {formatting.size(row.requested)}"
    )
    if row.allocated is not None:
        text += (
            f", with {formatting.size(row.allocated)} allocated of "
            f"{formatting.size(row.reserved)} reserved"
        )
    if row.owners:
        kept = [f"{path} {formatting.size(size)}" for path, size in row.owners[:2]]
        return f"{text}. The most was kept by {formatting.listed(kept)}."
    largest = (
        f" The most, {formatting.size(h.bytes)}, was held by {formatting.site(*h[:2])}."
        for h in row.holders[:1]
    )
    return f"{text}.{''.join(largest)}"


def contents(owner: Owner) -> str:
    """Such as "list, 360 items · other-tensors"."""
    bound = f" of at most {owner.bound:,}" if owner.bound else ""
    items = f", {formatting.counted(owner.items, 'item')}{bound}" * (owner.items > 1 or bool(bound))
    words = [owner.type + items, owner.kind, "with graphs" * bool(owner.graph_nodes)]
    words += ["earlier walk"] * owner.is_from_earlier_walk
    return " · ".join(filter(None, words))


def is_blind(process: ProcessSnapshot) -> bool:
    """Whether a notice says that its ops cannot be seen."""
    return any(notice.topic in ("entry", "engine", "callbacks") for notice in process.notices)


def caveats(process: ProcessSnapshot) -> list[str]:
    """All that someone must know to read this process's figures rightly."""
    said = [notice.text for notice in process.notices]
    if process.host.gpu_problem not in (None, NO_DRIVER):
        said.append(f"The state of the GPUs is unknown: {process.host.gpu_problem}.")
    said += (failure(each) for each in process.out_of_memory[-1:])
    if unhooked := process.metrics[Period.TOTAL].unhooked:
        said.append(
            f"The hooks were off for {formatting.duration(unhooked)}, "
            "and nothing in that was counted."
        )
    if process.dropped:
        said.append(
            f"{formatting.counted(process.dropped, 'event')} had "
            "to be dropped, so totals may be low."
        )
    if any(not row.is_exact for metrics in process.metrics.values() for row in metrics.memory):
        said.append("There were too many live tensors to follow, so live bytes are inexact.")
    if process.simulation and process.simulation.lost:
        said.append(
            f"liveprof fell behind, and lost {process.simulation.lost:,} single pushes and pops. "
            "Totals are right. With --lossless, the simulator would wait."
        )
    if process.has_too_many_names:
        said.append("It has used more names than liveprof can keep, so later ones share one row.")
    total = process.metrics[Period.TOTAL].counters
    taken, dropped = (total.sum(SampleRounds, field) for field in ("samples", "dropped"))
    if dropped > MOST_DROPPED * taken and taken > LEAST_SAMPLES:
        said.append(
            f"Over {MOST_DROPPED:.0%} of the stack samples were dropped, because the stack changed "
            "while it was read. Brief calls are undercounted."
        )
    if total.sum(SampleRounds, "shortened"):
        said.append(
            "It has shown more stacks than liveprof can keep, so later ones lack libraries."
        )
    return said


def stack_sampling(*processes: Metrics) -> str:
    rounds, samples, dropped = (
        sum(each.counters.sum(SampleRounds, field) for each in processes)
        for field in ("rounds", "samples", "dropped")
    )
    if not rounds and any(each.sampled for each in processes):
        return "the stacks of a trace"
    rate = rounds * SECOND / (sum(each.sampled for each in processes) or 1)
    return f"{formatting.counted(samples, 'sample')} at {rate:.0f} Hz, {dropped:,} dropped"


def doing(position: ThreadPosition) -> str:
    """Such as "waits for the GIL"."""
    if position.state == STOPPED:
        return "is stopped"
    if position.is_taking_lock:
        return "waits for a lock"
    if position.activity is Activity.OPS and position.stack.ops:
        return f"is in {op_in_stack(position.stack.ops[-1])}"
    return _DOINGS[position.activity]


def op_in_stack(name: str) -> str:
    return name.removeprefix(BACKWARD_NODE)


def sampling(metrics: Metrics) -> str:
    if metrics.is_scaled:
        return (
            f"Ops and small tensors are scaled up from {formatting.percent(metrics.coverage)} of "
            "the time. --exact counts them all."
        )
    return (
        "Outermost ops are all counted and timed. The ops inside them, and small tensors, are "
        "partly worked out from a sample. --exact times them all."
    )


def ending(process: ProcessSnapshot) -> str | None:
    if not (ended := process.ended) or ended.reason not in ("exit", "exec"):
        return None
    return f"Process {process.origin.pid} {_how_it_ended(ended)}."


def has_failed(process: ProcessSnapshot) -> bool:
    ended = process.ended
    return bool(ended and (ended.exit_status or ended.signal or ended.is_out_of_memory))


def _how_it_ended(ended: Ended) -> str:
    if ended.reason == "exec":
        return "has started another program"
    if ended.is_out_of_memory:
        limit = f"its cgroup's limit of {formatting.size(ended.memory_limit)} was reached"
        cause = limit if ended.memory_limit else "the host ran out of memory"
        # The kernel counts its victims, but does not name them.
        return f"{'was killed' if ended.signal else 'ended'} as the OOM killer struck: {cause}"
    if ended.signal:
        return f"was killed by {formatting.signal_name(ended.signal)}"
    if ended.exit_status is None:
        return "has exited, with a status that is not known"
    return f"has exited with status {ended.exit_status}"
