"""Which pairs of thread counts to try."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

SMALL = 8  # Up to this many threads there are at most 20 pairs, so all are tried.


class Pair(NamedTuple):
    inter: int
    intra: int

    @property
    def threads(self) -> int:
        return self.inter * self.intra

    def __str__(self) -> str:
        return f"{self.inter} × {self.intra}"


def largest_first(pairs: Iterable[Pair]) -> list[Pair]:
    return sorted(pairs, key=lambda pair: (-pair.threads, pair.inter))


@dataclass(frozen=True)
class Grid:
    """A thread count that the workload does not use stays at 1."""

    threads: int
    varies_inter: bool = True
    varies_intra: bool = True
    is_exhaustive: bool = False

    def every_pair(self) -> list[Pair]:
        return self._allowed(
            Pair(inter, intra)
            for inter in range(1, self.threads + 1)
            for intra in range(1, self.threads // inter + 1)
        )

    def first_pass(self) -> list[Pair]:
        """The coarse pairs go first, so that an interrupted sweep has still seen the whole."""
        if self.threads <= SMALL:
            return self.every_pair()
        powers = [1 << bit for bit in range(self.threads.bit_length())]
        divisors = [count for count in range(1, self.threads + 1) if not self.threads % count]
        pairs = [Pair(inter, intra) for inter in powers for intra in powers]
        for count in powers + divisors:
            pairs += Pair(count, self.threads // count), Pair(self.threads // count, count)
        coarse = self._allowed(pairs)
        return list(dict.fromkeys(coarse + self.every_pair())) if self.is_exhaustive else coarse

    def around(self, pair: Pair) -> list[Pair]:
        """The pairs halfway to the next coarse ones. If one count grows, the other may shrink."""
        pairs = []
        for factor in (0.75, 1.5):
            inter, intra = (min(round(count * factor), self.threads) for count in pair)
            pairs.append(Pair(inter, min(pair.intra, self.threads // inter)))
            pairs.append(Pair(min(pair.inter, self.threads // intra), intra))
        return self._allowed(pairs)

    def _allowed(self, pairs: Iterable[Pair]) -> list[Pair]:
        return largest_first(
            pair
            for pair in set(pairs)
            if pair.threads <= self.threads
            and (self.varies_inter or pair.inter == 1)
            and (self.varies_intra or pair.intra == 1)
        )
