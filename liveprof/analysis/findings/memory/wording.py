"""What the findings about memory say alike."""

from liveprof.analysis.findings.finding import Case
from liveprof.analysis.model.rows.memory_account import OwnerRow
from liveprof.protocol.clock import SECOND
from liveprof.text import formatting


def holding(row: OwnerRow) -> str:
    """Such as "1.4 GiB in a list of 360 items"."""
    owner = row.owner
    size = formatting.size(owner.size)
    return f"{size} in a {owner.type} of {owner.items:,} items" if owner.items > 1 else size


def where_it_grows(row: OwnerRow) -> str:
    return f" {formatting.place(row.place)} adds to it." if row.place else ""


def forecast(case: Case, device: str, rate: float) -> str:
    left, limit = _room_on(case, device)
    return (
        ""
        if left is None
        else f" {limit} runs out in about {formatting.duration(left / rate * SECOND)}."
    )


def _room_on(case: Case, device: str) -> tuple[int | None, str]:
    if device == "cpu":
        resources = case.process.resources
        owner = "cgroup's" if resources and resources.is_memory_of_cgroup else "host's"
        return resources.memory_left if resources else None, f"The {owner} memory"
    pools = (row.pool for row in case.metrics.memory if row.device == device and row.pool)
    cached = sum(pool.reserved - pool.allocated for pool in pools)
    uuids = [each.uuid for each in case.process.cuda if each.device == device]
    for state in (
        row.state for row in case.snapshot.gpus if formatting.uuid_digits(row.state) in uuids
    ):
        if state.memory_total and state.memory_used is not None:
            return max(state.memory_total - state.memory_used + cached, 0), "The GPU's memory"
    return None, ""
