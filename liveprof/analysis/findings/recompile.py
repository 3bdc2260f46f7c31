"""`torch.compile` or JAX compiles one function again and again, or has given up on it."""

from collections.abc import Iterator

from liveprof.analysis.findings.finding import Case, Finding
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.views.compiles import place_of
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.compiles import JAX_JIT, Compiles
from liveprof.text import formatting

KIND = "recompile"
PERIODS = (Period.RECENT,)

# A healthy function is compiled for its first shape, for dynamic shapes, and for evaluation.
LEAST_COMPILES = 5
LATELY = 60 * SECOND
# While a model is built, JAX compiles the same few functions for the shape of each layer.
LEAST_PERIOD_IN_JAX = 5 * SECOND
STAKE_OF_EAGER = 0.3  # A guess at what compiling would have saved.

_FOR_SIZES = "Pad the inputs to a few sizes, or pass dynamic=True to torch.compile."
_FOR_VALUES = "Keep that value in a tensor, or move its use out of the compiled function."
_FOR_JAX_SHAPES = "Pad the inputs to a few sizes."
_FOR_JAX_FUNCTIONS = (
    "Its shapes stay the same. Call jax.jit once, outside the loop, and pass what changes as an "
    "array, not as a static argument."
)


def find(case: Case) -> Iterator[Finding]:
    for each in case.process.compiles:
        is_recent = case.process.time - each.latest < LATELY + 2 * each.duration
        is_lasting = each.earliest is None or each.latest - each.earliest >= LEAST_PERIOD_IN_JAX
        if each.has_given_up or (each.compiles >= LEAST_COMPILES and is_recent and is_lasting):
            yield _finding(case, each)


def _finding(case: Case, compiles: Compiles) -> Finding:
    place, is_jax = place_of(compiles), compiles.compiler == JAX_JIT
    count = f"{'at least ' * is_jax}{compiles.compiles}"
    evidence = f"{compiles.compiler} has compiled {formatting.place(place)} {count} times"
    time = sum(each.time for each in case.metrics.samples if each.activity is Activity.COMPILE)
    stake = max(time / (case.metrics.sampled or 1), STAKE_OF_EAGER * compiles.has_given_up)
    if compiles.has_given_up:
        evidence += ". That is its limit, so it now runs the function uncompiled."
    else:
        evidence += f", for {formatting.duration(compiles.duration)} each."
    if is_jax:
        evidence += f" Its shapes keep changing: {compiles.guard}." * bool(compiles.guard)
        advice = _FOR_JAX_SHAPES if compiles.guard else _FOR_JAX_FUNCTIONS
    else:
        evidence += f" The guard that fails is `{compiles.guard}`." * bool(compiles.guard)
        advice = _FOR_SIZES if "size mismatch" in compiles.guard else _FOR_VALUES
    subject = f"{compiles.file}:{compiles.first_line}"
    return case.finding(KIND, subject, evidence, advice)._replace(place=place, stake=min(stake, 1))
