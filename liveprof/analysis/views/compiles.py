"""What compilers have done with the program's functions, as rows for people to read."""

from typing import NamedTuple

from liveprof.analysis.model.basics import Origin
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.protocol.events.compiles import JAX_JIT, Compiles
from liveprof.protocol.events.core import SourceLine
from liveprof.text import formatting


class CompileRow(NamedTuple):
    origin: Origin
    place: SourceLine
    what: str
    why: str


def rows_of(process: ProcessSnapshot) -> list[CompileRow]:
    """What runs uncompiled comes first, then graph breaks, then the most compiles."""
    functions = [
        CompileRow(process.origin, place_of(each), _outcome(each), each.why_eager or each.guard)
        for each in sorted(process.compiles, key=lambda each: -each.compiles)
    ]
    breaks = [
        CompileRow(process.origin, SourceLine(0, file, line, function), "graph break", reason)
        for function, file, line, reason in process.graph_breaks
    ]
    return sorted([*breaks, *functions], key=lambda row: not row.what.startswith("eager"))


def place_of(compiles: Compiles) -> SourceLine:
    return SourceLine(0, compiles.file, compiles.first_line, compiles.function)


def _outcome(compiles: Compiles) -> str:
    count = formatting.counted(compiles.compiles, "compile")
    if compiles.has_given_up:
        return f"eager after {count}"
    if compiles.why_eager:
        return "eager"
    mean = formatting.duration(compiles.duration) + " each" * (compiles.compiles > 1)
    return f"{'≥' * (compiles.compiler == JAX_JIT)}{count}, {mean}"
