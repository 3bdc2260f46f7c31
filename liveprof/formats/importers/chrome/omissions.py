"""Counts the parts of a Chrome-format trace that liveprof does not show, for a notice."""

from collections import Counter
from typing import Any

from liveprof.text import formatting

MAX_KINDS = 32
NAMES_KEPT = 4

_PHASES = {
    **dict.fromkeys("iIn", "instant event"),
    **dict.fromkeys("stf", "flow event"),
    **dict.fromkeys("NOD", "object event"),
    **dict.fromkeys("Vv", "memory dump"),
    **dict.fromkeys("Tp", "async step"),
    "C": "counter value",
    "P": "sample",
    "R": "mark",
}
# Kineto's flows repeat its correlation ids, and its two instants the bounds of the trace.
_KNOWN_FLOWS = (
    *("ac2g", "async_cpu_to_gpu", "async_gpu", "async", "fwdbwd", "forward_backward"),
    *("async_task_queue", "HostToDevice"),  # Ascend's repeat its flows from ops to kernels.
)
_KNOWN_INSTANTS = ("Iteration Start: PyTorch Profiler", "Record Window End")
# Other keys of the outer object under which the format can keep events.
_OTHER_EVENTS = ("samples", "systemTraceEvents", "powerTraceAsString")
_NO_ADDRESSES = (
    "The trace's allocations have no addresses, so each free is matched with the latest of its "
    "size. Totals are exact, but a tensor's lifetime and maker may be another's of that size."
)


class Omissions:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._names: dict[str, dict[str, None]] = {}
        self._categories: dict[str, None] = {}
        self._malformed: dict[str, None] = {}
        self.has_no_addresses = False

    def add_event(self, event: dict[str, Any]) -> None:
        phase, name = str(event["ph"]), event.get("name")
        if (phase in "stf" and event.get("cat") in _KNOWN_FLOWS) or name in _KNOWN_INSTANTS:
            return
        kind = _PHASES.get(phase) or f"{phase[:8]!r} event"
        if kind not in self._counts and len(self._counts) >= MAX_KINDS:
            kind = "other event"
        self._counts[kind] += 1
        _remember(self._names.setdefault(kind, {}), name)

    def add_malformed(self, event: dict[str, Any]) -> None:
        _remember(self._malformed, event.get("name"))

    def add_category(self, category: object) -> None:
        """Notes the category of a call that matches no known profiler's rules."""
        _remember(self._categories, category)

    def notices(self, header: dict[str, Any], engine: str | None) -> list[str]:
        parts = [
            formatting.counted(count, kind) + (f" ({names})" if names else "")
            for kind, count in self._counts.items()
            for names in [formatting.quoted(self._names[kind], NAMES_KEPT - 1)]
        ]
        parts += [repr(key) for key in _OTHER_EVENTS if header.get(key)]
        messages = [f"Not shown from the trace: {'; '.join(parts)}."] if parts else []
        if self._malformed:
            messages.append(
                f"Among its malformed events: {formatting.quoted(self._malformed, NAMES_KEPT - 1)}."
            )
        if engine and self._categories:
            messages.append(
                "Events of these unknown categories are shown as ops on the CPU: "
                f"{formatting.quoted(self._categories, NAMES_KEPT - 1)}."
            )
        return messages + [_NO_ADDRESSES] * self.has_no_addresses


def _remember(names: dict[str, None], name: object) -> None:
    if len(names) < NAMES_KEPT and isinstance(name, str) and name:
        names[name[:100]] = None
