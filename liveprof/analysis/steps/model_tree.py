"""The modules as a tree, in which repeated blocks are folded into one, as `blocks.*.mlp`."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple

from liveprof.analysis.model.rows.ops import ModuleRow
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import OPTIMIZER_MODULE, Parameter

MAX_DEPTH = 16  # Deeper modules count for their ancestor at this depth.
ODD_FACTOR = 2  # A block that takes this much more time than most stays apart.
# With ops this short, the time goes into calling them.
BRIEF_OP, LEAST_BOUND_SHARE = 15_000, 0.005

_SEPARATOR = re.compile(r"[./]")
_HALF = re.compile(r"(?:^|[./])(encoder|decoder)\d*(?:$|[./])")
_NUMBERED = re.compile(r"(\D*)(\d+)")


@dataclass
class Totals:
    forward_time: int = 0
    backward_time: int = 0
    share: float = 0.0  # Of both.
    forward_calls: int = 0
    flops: int = 0
    output_bytes: int = 0
    parameters: int = 0

    def add(self, other: "Totals") -> None:
        for each in fields(self):
            setattr(self, each.name, getattr(self, each.name) + getattr(other, each.name))

    @property
    def time(self) -> int:
        return self.forward_time + self.backward_time

    @property
    def flop_rate(self) -> float | None:
        """While it runs. On a GPU this means nothing, since the times are the host's."""
        return self.flops * SECOND / self.time if self.flops and self.time else None


class ModelRow(NamedTuple):
    path: str
    depth: int
    copies: int
    totals: Totals  # With all its copies and its descendants.
    is_python_bound: bool  # By its own ops.


@dataclass
class _Node:
    own: Totals = field(default_factory=Totals)
    all: Totals = field(default_factory=Totals)
    children: dict[str, "_Node"] = field(default_factory=dict)


def rows_of(modules: Iterable[ModuleRow], parameters: Iterable[Parameter]) -> list[ModelRow]:
    """Each module comes before its children, and those with the most time first."""
    root = _Node()
    for module in modules:
        _add(root, module.path, _totals_of(module))
    for each in parameters:
        owner = _first_name(each.name).rpartition(".")[0]
        if owner and each.shape is not None:
            _add(root, owner, Totals(parameters=math.prod(each.shape)))
    return list(_rows_under([root], "", 0))


def _first_name(path: str) -> str:
    """Tied weights have several."""
    return path.partition(" = ")[0]


def _totals_of(module: ModuleRow) -> Totals:
    if module.path == OPTIMIZER_MODULE:  # Its ops make neither a forward pass nor activations.
        return Totals(module.self_time, share=module.share)
    backward = sum(each.backward_time or 0 for each in module.ops)
    return Totals(
        module.self_time - backward,
        backward,
        module.share,
        *(
            sum(getattr(each, name) or 0 for each in module.ops)
            for name in ("forward_calls", "flops", "output_bytes")
        ),
    )


def _add(root: _Node, path: str, totals: Totals) -> None:
    node = root
    for name in [*filter(None, _SEPARATOR.split(_first_name(path)))][:MAX_DEPTH]:
        node = node.children.setdefault(name, _Node())
        node.all.add(totals)
    node.own.add(totals)


def _rows_under(copies: Sequence[_Node], prefix: str, depth: int) -> Iterator[ModelRow]:
    by_name: dict[str, list[_Node]] = defaultdict(list)
    for name, child in (item for each in copies for item in each.children.items()):
        by_name[name].append(child)
    groups = sorted(_folded(by_name).items(), key=lambda item: (-_time_of(item[1]), item[0]))
    for name, nodes in groups:
        totals, own = Totals(), Totals()
        for node in nodes:
            totals.add(node.all)
            own.add(node.own)
        yield ModelRow(prefix + name, depth, len(nodes), totals, _is_python_bound(own))
        yield from _rows_under(nodes, f"{prefix}{name}.", depth + 1)


def _time_of(nodes: Iterable[_Node]) -> int:
    return sum(each.all.time for each in nodes)


def _is_python_bound(own: Totals) -> bool:
    return own.share >= LEAST_BOUND_SHARE and own.forward_time < BRIEF_OP * own.forward_calls


def _folded(by_name: dict[str, list[_Node]]) -> dict[str, list[_Node]]:
    """The layers of a `Sequential` are numbered too, but have no children or different ones."""
    series: dict[str, list[str]] = defaultdict(list)
    for name, nodes in by_name.items():
        if (found := _NUMBERED.fullmatch(name)) and nodes[0].children:
            series[found[1]].append(name)
    groups = dict(by_name)
    for stem, names in series.items():
        usual_time = statistics.median_low(_time_of(by_name[each]) for each in names)
        usual_parts = by_name[names[len(names) // 2]][0].children.keys()
        alike = [
            name
            for name in names
            if _time_of(by_name[name]) <= ODD_FACTOR * usual_time or not usual_time
            if 2 * len(usual_parts & by_name[name][0].children.keys()) > len(usual_parts)
        ]
        if len(alike) > 1:
            groups[f"{stem}*"] = [node for name in alike for node in groups.pop(name)]
    return groups


def halves_of(modules: Iterable[ModuleRow]) -> dict[str, float]:
    """The shares of an encoder and a decoder, if the model has both."""
    shares = {"encoder": 0.0, "decoder": 0.0}
    for module in modules:
        if outermost := _HALF.search(_first_name(module.path)):
            shares[outermost[1]] += module.share
    return shares if all(shares.values()) else {}
