"""Finds the tensor that holds an address at a cycle."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

NEVER = 2**64


class Allocation(NamedTuple):
    """A tensor that is live from the cycle `declared` to the cycle `released`, inclusive."""

    id: int
    name: str
    address: int
    size: int
    declared: int = 0
    released: int = NEVER


class _Node(NamedTuple):
    """Tensors that all cover one range of addresses, in the order of their precedence."""

    # For each tensor: the cycle it was declared, its address and its index.
    keys: list[tuple[int, int, int]]
    last_releases: list[int]  # The running maximum of their release cycles.


class AddressMap:
    """A segment tree over addresses, so that nested and reused ranges need no linear search.

    If several live tensors hold an address, the one that was declared last wins. In a tie, the one
    with the highest start address wins, as in the shim.
    """

    def __init__(self, allocations: Sequence[Allocation]) -> None:
        self._allocations = allocations
        self._edges = sorted(
            {edge for a in allocations for edge in (a.address, a.address + a.size)}
        )
        keys: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        for key in sorted((a.declared, a.address, index) for index, a in enumerate(allocations)):
            for node in self._nodes_covering(allocations[key[2]]):
                keys[node].append(key)
        self._nodes = {
            node: _Node(
                each, list(itertools.accumulate((allocations[k[2]].released for k in each), max))
            )
            for node, each in keys.items()
        }
        self._paths: dict[int, list[_Node]] = {}  # From each leaf to the root.

    def _leaf(self, address: int) -> int:
        return len(self._edges) + bisect.bisect_right(self._edges, address) - 1

    def _nodes_covering(self, allocation: Allocation) -> Iterator[int]:
        low, high = self._leaf(allocation.address), self._leaf(allocation.address + allocation.size)
        while low < high:
            if low % 2:
                yield low
            if high % 2:
                yield high - 1
            low, high = (low + 1) // 2, high // 2

    def index_at(self, address: int, cycle: int) -> int | None:
        if (leaf := self._leaf(address)) < len(self._edges):
            return None
        if (path := self._paths.get(leaf)) is None:
            above = (leaf >> shift for shift in range(leaf.bit_length()))
            path = self._paths[leaf] = [self._nodes[n] for n in above if n in self._nodes]
        best = None
        for keys, last_releases in path:
            position = bisect.bisect_left(keys, (cycle + 1,)) - 1
            if position >= 0 and last_releases[position] >= cycle:
                while self._allocations[keys[position][2]].released < cycle:
                    position -= 1
                best = max(best or keys[position], keys[position])
        return best[2] if best else None

    def holds(self, address: int) -> bool:
        """Whether any tensor holds this address, at any cycle."""
        leaf = self._leaf(address)
        above = (leaf >> shift for shift in range(leaf.bit_length()))
        return leaf >= len(self._edges) and any(node in self._nodes for node in above)


def overlaps(allocations: Sequence[Allocation]) -> int:
    """Counts the tensors that overlap a live neighbor when they are declared."""
    lives = [(a, i) for i, a in enumerate(allocations) if a.size and a.declared < a.released]
    changes = sorted(
        (cycle, is_declared, a.address, a.address + a.size, index)
        for a, index in lives
        for cycle, is_declared in ((a.declared, True), (a.released, False))
        if cycle != NEVER
    )
    live: list[tuple[int, int, int]] = []
    count = 0
    for _, is_declared, start, end, index in changes:
        position = bisect.bisect_left(live, (start, end, index))
        if is_declared:
            count += any(
                a < end and start < b for a, b, _ in live[max(position - 1, 0) : position + 1]
            )
            live.insert(position, (start, end, index))
        else:
            del live[position]
    return count
