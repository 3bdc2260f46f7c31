"""The column that shows how far each row has moved from the baseline."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from liveprof.text import formatting
from liveprof.tui.widgets.columns import Column
from liveprof.tui.widgets.text import Fragment, Line, Role

RowT = TypeVar("RowT")
NOTABLE_CHANGE = 0.1


def by_factor(before: float, after: float) -> str:
    if not before:
        return "new" if after else "0%"
    return f"{after / before:.1f}×" if after >= 3 * before else f"{after / before - 1:+.0%}"


def by_points(before: float, after: float) -> str:
    return f"{round(100 * (after - before)):+} pts"


def by_size(before: float, after: float) -> str:
    return f"{'−' if after < before else '+'}{formatting.size(abs(after - before))}"


@dataclass(frozen=True)
class Change(Generic[RowT]):
    measure: Callable[[RowT], float | None]
    format_value: Callable[[float, float], str]
    meaning: str

    def column(self, earlier: Callable[[RowT], RowT | None]) -> Column[RowT]:
        def cell(row: RowT, _: int) -> Line:
            if (was := earlier(row)) is None:
                return [Fragment("new", "warn")]
            before, after = self.measure(was), self.measure(row)
            if before is None or after is None:
                return [Fragment(formatting.UNKNOWN)]
            is_notable = abs(after - before) > NOTABLE_CHANGE * before
            role: Role = "muted" if not is_notable else "warn" if after > before else "good"
            return [Fragment(self.format_value(before, after), role)]

        return Column("change", 10, cell, self.meaning, align_right=True)
