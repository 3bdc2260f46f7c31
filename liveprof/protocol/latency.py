"""Log-linear histograms of durations: exact below 16, then 16 buckets to each doubling.

On the wire a histogram is a flat array of pairs. Each is the step from the last bucket used, or
from zero, and then the bucket's count.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate

OCTAVE_BITS = 4
LAST_BUCKET = 975  # Of the largest 64-bit duration.


def bucket_of(duration: int) -> int:
    shift = max(duration.bit_length() - 1 - OCTAVE_BITS, 0)
    return (shift << OCTAVE_BITS) + (duration >> shift)


def bucket_start(bucket: int) -> int:
    shift = max((bucket >> OCTAVE_BITS) - 1, 0)
    return (bucket - (shift << OCTAVE_BITS)) << shift


def encode(counts: Mapping[int, int]) -> tuple[int, ...]:
    pairs: list[int] = []
    previous = 0
    for bucket, count in sorted(counts.items()):
        pairs += (bucket - previous, count)
        previous = bucket
    return tuple(pairs)


def decode(pairs: Sequence[int]) -> dict[int, int]:
    counts = dict(zip(accumulate(pairs[::2]), pairs[1::2], strict=False))
    if max(counts, default=0) > LAST_BUCKET:
        return {bucket: count for bucket, count in counts.items() if bucket <= LAST_BUCKET}
    return counts


def added(first: Sequence[int], second: Sequence[int]) -> tuple[int, ...]:
    counts = Counter(decode(first))
    counts.update(decode(second))
    return encode(counts)


def quantile(counts: Mapping[int, int], fraction: float) -> int:
    """The middle of the bucket that holds it: within 3.2%. `counts` must not be empty."""
    buckets = sorted(counts)
    seen = list(accumulate(map(counts.__getitem__, buckets)))
    return _middle(buckets[bisect_left(seen, min(max(fraction * seen[-1], 1), seen[-1]))])


def longest(counts: Mapping[int, int], seen: int | None) -> int | None:
    """If the longest call was in ticks that we missed, only its bucket is known."""
    if counts and (seen is None or bucket_of(seen) < max(counts)):
        return _middle(max(counts))
    return seen


def _middle(bucket: int) -> int:
    return (bucket_start(bucket) + bucket_start(bucket + 1) - 1) // 2
