"""How each kind of event is named in recordings, and how two of its rows combine.

This is declared once, in the event's decorator. The merging of ticks, the totals, the rolling
window, keyframes and `diff` all follow from it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, TypeVar

Event = tuple[Any, ...]
KindT = TypeVar("KindT", bound=type[Event])

HOOKS_SCOPE = "hooks"
PROCESS_SCOPE = "process"
PROBES_SCOPE = "probes"
STACKS_SCOPE = "stacks"
MEMORY_SCOPE = "memory"
PAST_SCOPE = "past"  # Only in checkpoints: all that came before, with counters as its totals.


class Rule(Enum):
    """How a field of a counter combines with the same field of a later row."""

    SUM = auto()
    MAX = auto()
    LAST = auto()
    HISTOGRAM = auto()  # Bucket by bucket. `latency.py` has the encoding.


@dataclass(frozen=True)
class Schema:
    name: str
    is_level: bool = False
    key: tuple[str, ...] = ()  # A counter's first fields, which say what it counts.
    rules: Mapping[str, Rule] = field(default_factory=dict)  # Its other fields, in their order.
    scope: str = HOOKS_SCOPE  # Whose keyframes give a counter's totals.
    compared: Mapping[str, str] = field(default_factory=dict)  # What `diff` calls these fields.


SCHEMAS: dict[Any, Schema] = {}


def event(name: str) -> Callable[[KindT], KindT]:
    """Something that happened, or the definition of an id. Every row is kept."""
    return _declare(lambda _: Schema(name))


def level(name: str) -> Callable[[KindT], KindT]:
    """The present state. The rows of a batch replace all earlier ones."""
    return _declare(lambda _: Schema(name, is_level=True))


def counter(
    name: str,
    key: tuple[str, ...] = (),
    *,
    scope: str = HOOKS_SCOPE,
    compared: Mapping[str, str] = {},
    **rules: Rule,
) -> Callable[[KindT], KindT]:
    """The change since the last batch, or in a keyframe the total. Fields are sums by default."""

    def schema_of(fields: tuple[str, ...]) -> Schema:
        values = fields[len(key) :]
        if fields[: len(key)] != key or not rules.keys() <= set(values):
            raise TypeError(f"{name}: the key must be its first fields, and rules name the others")
        all_rules = {each: rules.get(each, Rule.SUM) for each in values}
        return Schema(name, key=key, rules=all_rules, scope=scope, compared=compared)

    return _declare(schema_of)


def _declare(schema_of: Callable[[tuple[str, ...]], Schema]) -> Callable[[KindT], KindT]:
    def declare(kind: Any) -> Any:
        SCHEMAS[kind] = schema_of(kind._fields)
        return kind

    return declare
