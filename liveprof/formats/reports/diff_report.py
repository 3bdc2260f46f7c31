"""A comparison of two runs, as text or as JSON."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from liveprof.analysis.diff.comparison import Change, Comparison
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.text import formatting
from liveprof.text.text_table import Line, as_text, table

SCHEMA = 1
ROWS_SHOWN = 15
CAUSES_SHOWN = 2

_IN_WORDS: dict[str, Callable[[float | None], str]] = {
    "bytes": formatting.size,
    "cores": formatting.percent,
    "count": formatting.number,
    "rate": formatting.number,
}
_VERDICTS = {"same": "", "unsure": "too few to tell", "up": "more", "down": "less"}
_TIME_VERDICTS = _VERDICTS | {"up": "slower", "down": "faster"}

Side = tuple[str, Sequence[str]]  # A file's name, and what it lacks.


def as_json(comparison: Comparison, sides: Sequence[Side], failures: list[Change] | None) -> str:
    before, after = map(_side, sides, (comparison.before, comparison.after))
    report = {
        "schema": SCHEMA,
        "clock": comparison.before.clock.unit,
        "per": comparison.per,
        "before": before,
        "after": after,
        "differences": [
            {"name": name, "before": was, "after": now}
            for name, (was, now) in comparison.differences.items()
        ],
        **{name: list(map(_record, changes)) for name, changes in comparison.tables.items()},
        "failures": None if failures is None else list(map(_record, failures)),
    }
    return json.dumps(report, indent=2) + "\n"


def _side(side: Side, snapshot: Snapshot) -> dict[str, Any]:
    name, problems = side
    duration = snapshot.duration
    return {"file": name, "duration": duration, "complete": not problems, "problems": problems}


def _record(change: Change) -> dict[str, Any]:
    keys = ("name", "subject", "unit", "before", "after", "noise", "verdict")
    return {key: getattr(change, key) for key in keys} | {"change": change.fraction}


def as_plain_text(comparison: Comparison, sides: Sequence[Side]) -> str:
    return as_text(_lines(comparison, sides))


def _lines(comparison: Comparison, sides: Sequence[Side]) -> Iterator[Line]:
    runs = {"before": comparison.before, "after": comparison.after}
    for (label, snapshot), (name, problems) in zip(runs.items(), sides, strict=True):
        yield f"{label:<7}{name}, {formatting.time_on(snapshot.clock.unit, snapshot.duration)}"
        yield from (f"       Incomplete: {problem}" for problem in problems)
    yield from _answer(comparison)
    differences = [
        (name, was or formatting.UNKNOWN, now or formatting.UNKNOWN)
        for name, (was, now) in comparison.differences.items()
    ]
    yield from table("The runs differ in", "<what <before <after", differences, len(differences))

    tables = comparison.tables
    # What has changed goes first, since only so many are shown.
    ops = sorted(tables["ops"], key=lambda each: each.share < 0.01 or each.verdict == "same")
    # The pools of a server are mostly asleep.
    threads = [
        each
        for each in tables["threads"]
        if each.verdict != "same" or (each.unit == "cores" and (each.after or 0) >= 0.01)
    ]
    changes = partial(_table, comparison.before.clock.unit)
    yield from changes("Steps and spans, mean time", "name <kind", tables["spans"])
    yield from changes("Phases of a step", "phase <of", tables["phases"])
    functions = [each for each in tables["functions"] if each.verdict != "same"]
    yield from changes("Time outside the ops", "function <file", functions)
    calls = [each for each in tables["calls"] if each.verdict != "same"]
    yield from changes("Calls a step", "op <device", calls)
    yield from changes(f"Self time a {comparison.per}", "op <device", [*tables["overall"], *ops])
    yield from changes("Tensor memory", "what <device", tables["memory"])
    yield from changes("Threads; 100% is one core", "what <pool", threads)
    yield from changes("Counters", "what <per", tables["counters"])
    yield ""
    yield "A row with no verdict is within its noise."


def _answer(comparison: Comparison) -> Iterator[str]:
    if not (lead := comparison.lead):
        return
    time = partial(formatting.time_on, comparison.before.clock.unit)
    name = "The step" if lead.subject == "step" else f"The {lead.subject} {lead.name}"
    verdicts = {"same": "the same, within the noise", "unsure": "too rare to tell a change"}
    verdict = (
        verdicts.get(lead.verdict)
        or f"{abs(lead.fraction or 0):.0%} {_TIME_VERDICTS[lead.verdict]}"
    )
    yield from (
        "",
        f"{name} is {verdict}: {time(lead.before)} before, and {time(lead.after)} after.",
    )
    for title, key in (("phase", "phases"), ("function", "functions"), ("op", "ops")):
        for each in comparison.causes(key)[:CAUSES_SHOWN]:
            file = f" ({each.subject})" * (key == "functions")
            gain = f"{'+' if each.gain > 0 else '-'}{time(abs(each.gain))}"
            yield f"  {gain} in the {title} {each.name}{file}{_calls_of(comparison, each)}"


def _calls_of(comparison: Comparison, op: Change) -> str:
    for each in comparison.tables["calls"]:
        if each[:2] == op[:2] and each.verdict in ("up", "down"):
            before, after = map(formatting.number, (each.before, each.after))
            return f", which has {after} calls a step, from {before}"
    return ""


def _table(clock: str, title: str, headings: str, changes: Sequence[Change]) -> Iterator[Line]:
    in_words = _IN_WORDS | {"time": partial(formatting.time_on, clock)}
    rows = [
        (
            change.name,
            change.subject,
            *map(in_words[change.unit], (change.before, change.after)),
            "" if change.fraction is None else f"{change.fraction:+.1%}",
            f"±{change.noise / change.before:.1%}" if change.noise and change.before else "",
            (_TIME_VERDICTS if change.unit == "time" else _VERDICTS).get(
                change.verdict, change.verdict
            ),
        )
        for change in changes
    ]
    return table(title, f"<{headings} >before >after >change >noise <verdict", rows, ROWS_SHOWN)
