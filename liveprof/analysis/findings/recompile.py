"""`torch.compile` compiles one function again and again, or has given up on it."""

from collections.abc import Iterator

from liveprof.analysis.findings.finding import Case, Finding
from liveprof.analysis.model.activities import Activity
from liveprof.analysis.model.basics import Period
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import Compiles, SourceLine
from liveprof.text import formatting

KIND = "recompile"
PERIODS = (Period.RECENT,)

# A healthy function is compiled for its first shape, for dynamic shapes, and for evaluation.
LEAST_COMPILES = 5
LATELY = 60 * SECOND
STAKE_OF_EAGER = 0.3  # A guess at what compiling would have saved.

_FOR_SIZES = "Pad the inputs to a few sizes, or pass dynamic=True to torch.compile."
_FOR_VALUES = "Keep that value in a tensor, or move its use out of the compiled function."


def find(case: Case) -> Iterator[Finding]:
    for each in case.process.compiles:
        is_recent = case.process.time - each.latest < LATELY + 2 * each.duration
        if each.has_given_up or (each.compiles >= LEAST_COMPILES and is_recent):
            yield _finding(case, each)


def _finding(case: Case, compiles: Compiles) -> Finding:
    place = SourceLine(0, compiles.file, compiles.first_line, compiles.function)
    evidence = f"torch.compile has compiled {formatting.place(place)} {compiles.compiles} times"
    time = sum(each.time for each in case.metrics.samples if each.activity is Activity.COMPILE)
    stake = max(time / (case.metrics.sampled or 1), STAKE_OF_EAGER * compiles.has_given_up)
    if compiles.has_given_up:
        evidence += ". That is its limit, so it now runs the function uncompiled."
    else:
        evidence += f", for {formatting.duration(compiles.duration)} each."
    evidence += f" The guard that fails is `{compiles.guard}`." * bool(compiles.guard)
    advice = _FOR_SIZES if "size mismatch" in compiles.guard else _FOR_VALUES
    subject = f"{compiles.file}:{compiles.first_line}"
    return case.finding(KIND, subject, evidence, advice)._replace(place=place, stake=min(stake, 1))
