"""Looks for signs that a step or a run holds more work under one setting than under another."""

import itertools
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from liveprof.tuning.errors import PATTERN_ADVICE, UnrankableError
from liveprof.tuning.grid import Pair
from liveprof.tuning.measure.units import Unit
from liveprof.tuning.measure.work_log import Interval

TOLERANCE = 0.2  # This allows for inputs of random lengths.
MIN_SHARE_OF_BYTES = 0.001  # An op with a smaller share makes only scalars and the like.
# A batch's size shows in many ops. The number of threads shows in the scratch space of a few.
MIN_SHARE_OF_OPS = 1 / 3
MIN_SHARED_INPUTS = 0.8  # Inputs are only sampled, but another batch size changes nearly all.

Inputs = Counter[Hashable]  # How often each op was sampled with each set of input shapes.


class Size(NamedTuple):
    """The size of one unit of work. The parts of a split batch add up to the bytes of the whole."""

    bytes_by_op: Mapping[str, float]
    error: float  # The share that units in progress at either end can have added or left out.
    inputs: Inputs


class Comparison:
    """Each method that adds a trial raises if its units differ from those of an earlier one."""

    def __init__(self) -> None:
        self._sizes: dict[Pair, Size] = {}
        self._totals: list[tuple[Pair, int, int]] = []

    @property
    def has_no_tensors(self) -> bool:
        return bool(self._sizes) and not any(size.bytes_by_op for size in self._sizes.values())

    def add_sizes(self, unit: Unit, pair: Pair, size: Size) -> None:
        if not (size.bytes_by_op or unit.is_marked):
            raise UnrankableError(
                f"Its tensors cannot be seen, so its {unit.plural} may differ in size.",
                f"If each is the same work under every setting, pass --measure {unit.name}.",
            )
        for other, earlier in self._sizes.items():
            # ONNX Runtime packs the same tensors into other blocks when it runs nodes in parallel.
            if unit.name == "runs" and have_same_inputs(earlier, size):
                continue
            if factor := growth(earlier, size):
                larger, smaller = (pair, other) if factor > 1 else (other, pair)
                raise _differing(
                    unit,
                    f"at {larger}, each makes {max(factor, 1 / factor):.1f} times as many bytes "
                    f"of tensors as at {smaller}",
                )
        self._sizes[pair] = size

    def add_total(self, unit: Unit, pair: Pair, total: int, processes: int) -> None:
        """With no tensors to compare, check whether the total is proportional to a thread count."""
        self._totals.append((pair, total, processes))
        if not self.has_no_tensors:
            return
        # A process's first call of `liveprof.step()` ends no step, so it is not in the total.
        for uncounted, power in itertools.product((0, 1), (1, -1)):
            totals = [(each, done + uncounted * workers) for each, done, workers in self._totals]
            if count := count_that_multiplies(totals, power=power):
                how = "multiplied" if power > 0 else "divided"
                raise _differing(unit, f"their number is {how} by {count}")


def _differing(unit: Unit, evidence: str) -> UnrankableError:
    return UnrankableError(
        f"Its {unit.plural} do not seem to be the same work under every setting: {evidence}.",
        "Call liveprof.step() once for each batch of one fixed size, or "
        f"{PATTERN_ADVICE}. If they are the same work after all, pass --measure {unit.name}.",
    )


def size_of(intervals: Sequence[Interval], inputs: Inputs) -> Size:
    done = sum(each.done for each in intervals)
    allocated = sum((Counter(each.allocated) for each in intervals), Counter[str]())
    least = allocated.total() * MIN_SHARE_OF_BYTES
    sizes = {op: count / done for op, count in allocated.items() if count >= least}
    return Size(sizes, len(intervals) / done, inputs)


def growth(before: Size, after: Size) -> float | None:
    """By what factor the work differs. None if it seems to be the same."""
    shared = before.bytes_by_op.keys() & after.bytes_by_op.keys()
    factors = [after.bytes_by_op[op] / before.bytes_by_op[op] for op in shared]
    if before.bytes_by_op and after.bytes_by_op and not shared:
        factors = [sum(after.bytes_by_op.values()) / sum(before.bytes_by_op.values())]
    most = 1 + TOLERANCE + min(before.error + after.error, TOLERANCE)
    differing = sorted(factor for factor in factors if not 1 / most <= factor <= most)
    if differing and len(differing) >= len(factors) * MIN_SHARE_OF_OPS:
        return differing[len(differing) // 2]
    return None


def have_same_inputs(one: Size, other: Size) -> bool:
    def is_covered(inputs: Inputs, by: Inputs) -> bool:
        shared = sum(count for key, count in inputs.items() if key in by)
        return shared >= inputs.total() * MIN_SHARED_INPUTS > 0

    return is_covered(one.inputs, other.inputs) and is_covered(other.inputs, one.inputs)


def count_that_multiplies(totals: Sequence[tuple[Pair, int]], *, power: int = 1) -> str | None:
    """The placeholder to which all totals are exactly proportional, or with -1, inversely so.

    2 runs may be proportional by chance, so this needs 3.
    """
    for placeholder, axis in (("{inter}", 0), ("{intra}", 1)):
        is_varied = len(totals) > 2 and len({pair[axis] for pair, _ in totals}) > 1
        ratios = {Fraction(total) / Fraction(pair[axis]) ** power for pair, total in totals}
        if is_varied and len(ratios) == 1:
            return placeholder
    return None
