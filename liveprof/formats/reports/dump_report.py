"""What `liveprof dump` prints: where each thread is, with equal stacks grouped."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.places import is_users_file
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.stacks import Stack, ThreadPosition
from liveprof.analysis.model.rows.threads import ThreadRow
from liveprof.analysis.model.snapshot import ProcessSnapshot, Snapshot
from liveprof.analysis.stacks import collective_waits
from liveprof.analysis.views.workers import ranks_of
from liveprof.formats.reports.sections import stack_report
from liveprof.protocol.clock import SECOND
from liveprof.text import formatting
from liveprof.text.text_table import as_text

WIDTH = 100
THREADS_NAMED = 12
LEAST_WAIT = SECOND  # A younger collective is just in progress.

Record = dict[str, Any]


class _Thread(NamedTuple):
    process: ProcessSnapshot
    row: ThreadRow
    position: ThreadPosition | None  # None if it runs neither Python nor ops.

    @property
    def stack(self) -> Stack:
        return self.position.stack if self.position else Stack()

    @property
    def doing(self) -> str:
        if not self.position:
            return formatting.thread_state(self.row.state)
        # A wait for a lock is only told from one for work once it has lasted.
        is_idle = self.position.activity is Activity.IDLE and self.row.state not in "Tt"
        doing = "is asleep" if is_idle else phrases.doing(self.position)
        return doing + " and holds the GIL" * self.position.holds_gil


def as_json(snapshot: Snapshot, problems: Sequence[str]) -> str:
    verdict = _verdict(snapshot)
    record = {
        "schema": 1,
        "problems": list(problems),
        "processes": [_process_record(each, snapshot) for each in snapshot.processes],
        "groups": list(map(_group_record, _groups(snapshot))),
        "collectives": list(map(stack_report.wait_record, verdict.waits)),
        "blamed_ranks": list(verdict.blamed),
    }
    return json.dumps(record, indent=2) + "\n"


def as_plain_text(snapshot: Snapshot, problems: Sequence[str]) -> str:
    lines = [line for each in snapshot.processes for line in _process_lines(each, snapshot)]
    if (verdict := _verdict(snapshot)).waits:
        lines += ["", *map(collective_waits.sentence, verdict.waits)]
        lines += [f"To blame: {formatting.ranks(verdict.blamed)}."] * bool(verdict.blamed)
    groups = _groups(snapshot)
    mains = [sum(map(_is_a_ranks_main, each)) for each in groups]
    for group, count in zip(groups, mains, strict=True):
        lines += ["", *_group_lines(group, snapshot, is_odd=0 < 2 * count <= max(mains))]
    return as_text(lines)


def _threads_of(process: ProcessSnapshot) -> list[_Thread]:
    positions = {each.tid: each for each in process.positions}
    rows = sorted(process.metrics[Period.TOTAL].threads, key=lambda row: row.tid)
    return [_Thread(process, row, positions.get(row.tid)) for row in rows]


def _groups(snapshot: Snapshot) -> list[list[_Thread]]:
    """Main threads come first, then busy ones. Among those, a rare stack leads."""
    groups: dict[object, list[_Thread]] = defaultdict(list)
    for thread in (each for process in snapshot.processes for each in _threads_of(process)):
        if thread.stack.frames or thread.stack.ops or not thread.stack.is_read:
            # Hosts may keep the same code in other folders.
            frames = tuple(
                (formatting.short_path(f.file), f.line, f.function) for f in thread.stack.frames
            )
            groups[frames, thread.stack.ops].append(thread)

    def order(group: list[_Thread]) -> tuple[bool, bool, bool, int]:
        has_main = any(each.row.tid == each.process.origin.pid for each in group)
        is_idle = all(each.position and each.position.activity is Activity.IDLE for each in group)
        has_rank = any(map(_is_a_ranks_main, group))
        return not has_rank, not has_main, is_idle and not has_rank, len(group)

    return sorted(groups.values(), key=order)


def _is_a_ranks_main(thread: _Thread) -> bool:
    process = thread.process
    is_a_rank = process.definition.rank is not None and process.loader is None
    return is_a_rank and thread.row.tid == process.origin.pid


def _verdict(snapshot: Snapshot) -> collective_waits.Verdict:
    ranks = ranks_of(snapshot)
    ages = (each.age or 0 for rank in ranks.values() for each in rank.pending_collectives)
    if max(ages, default=0) < LEAST_WAIT:
        return collective_waits.Verdict((), [])
    return collective_waits.verdict_on(ranks)


def _gil_holder(process: ProcessSnapshot) -> int | None:
    holders = [each.tid for each in process.positions if each.holds_gil]
    return holders[0] if len(holders) == 1 else None


def _process_lines(process: ProcessSnapshot, snapshot: Snapshot) -> Iterator[str]:
    definition, label = process.definition, snapshot.labels[process.origin.source]
    name = f"pid {definition.pid} on {definition.host}"
    yield f"{name if label.startswith('pid ') else f'{label}, {name}'}: {definition.command}"
    yield from (f"  {notice.text}" for notice in process.notices)
    if holders := [process.thread_name(each.tid) for each in process.positions if each.holds_gil]:
        yield f"  The GIL is held by {formatting.listed(holders)}."
    elif process.positions:
        yield "  No thread holds the GIL."
    others: dict[tuple[str, str], int] = defaultdict(int)
    for thread in _threads_of(process):
        if not (thread.stack.frames or thread.stack.ops) and thread.stack.is_read:
            others[thread.row.group, formatting.thread_state(thread.row.state)] += 1
    if others:
        parts = (f"{pool}{f' ×{n}' * (n > 1)} {state}" for (pool, state), n in others.items())
        yield from _wrapped(f"  With no Python stack: {', '.join(parts)}.")


def _group_lines(group: list[_Thread], snapshot: Snapshot, *, is_odd: bool) -> Iterator[str]:
    names: dict[str, list[str]] = defaultdict(list)
    for thread in group:
        worker = f" of {snapshot.labels[thread.process.origin.source]}" * (
            len(snapshot.processes) > 1
        )
        names[thread.doing].append(f"{thread.row.name}{worker} ({thread.row.tid})")
    for doing, own in names.items():
        count = f"{len(own)} threads, each of which" if len(own) > 1 else ""
        who = formatting.listed(own, THREADS_NAMED)
        text = f"{count} {doing}: {who}" if count else f"{who} {doing}"
        yield from _wrapped("ODD ONE OUT: " * is_odd + text)
    stack = group[0].stack
    yield from ["    Its stack changes too quickly to be read."] * (not stack.is_read)
    yield from (f"    {phrases.op_in_stack(op)}" for op in reversed(stack.ops))
    for frame in reversed(stack.frames):
        location = formatting.location(frame.file, frame.line, has_folder=True)
        mark = ">" if is_users_file(frame.file) else " "
        yield f"  {mark} {frame.qualified_name} ({location.rpartition('-packages/')[2]})"
    yield from [f"    in the span {stack.span}"] * bool(stack.span)


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, WIDTH, subsequent_indent="    ", break_on_hyphens=False)


def _process_record(process: ProcessSnapshot, snapshot: Snapshot) -> Record:
    return {
        **{key: getattr(process.definition, key) for key in ("host", "pid", "rank", "command")},
        "label": snapshot.labels[process.origin.source],
        "notices": [each.text for each in process.notices],
        "gil_holder": _gil_holder(process),
        "threads": list(map(_thread_record, _threads_of(process))),
    }


def _thread_record(thread: _Thread) -> Record:
    position = thread.position
    return {
        "tid": thread.row.tid,
        "name": thread.row.name,
        "state": formatting.thread_state(thread.row.state),
        "activity": position and position.activity.value,
        "holds_gil": position and position.holds_gil,
        "span": thread.stack.span,
        "op": next(reversed(thread.stack.ops), None),
        "stack": position and stack_report.frame_records(position)
        if thread.stack.is_read
        else None,
    }


def _group_record(group: list[_Thread]) -> Record:
    members = (
        {key: getattr(each.process.definition, key) for key in ("host", "pid", "rank")}
        | {"tid": each.row.tid, "name": each.row.name}
        for each in group
    )
    first = _thread_record(group[0])
    return {"threads": list(members), "op": first["op"], "stack": first["stack"]}
