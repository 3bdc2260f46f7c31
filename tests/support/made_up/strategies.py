"""Hypothesis strategies for events, derived from their annotations."""

import types
import typing

from hypothesis import strategies as st

from liveprof.protocol.batch import Batch
from liveprof.protocol.schema import SCHEMAS

# Small ones make ids meet, and large ones overflow things.
numbers = st.integers(0, 4) | st.integers(0, 2**64 - 1)
_SCALARS = {
    int: numbers,
    float: st.floats(0, 1e9),
    str: st.sampled_from(["cpu", "hooks", "process", "probes"]) | st.text(max_size=8),
    bool: st.booleans(),
    types.NoneType: st.none(),
}


def values_of(annotation):
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    parts = typing.get_args(annotation)
    if typing.get_origin(annotation) is not tuple:
        return st.one_of(*map(values_of, parts))
    if parts[-1] is ...:
        return st.lists(values_of(parts[0]), max_size=4).map(tuple)
    return st.tuples(*map(values_of, parts))


events = st.one_of(
    st.builds(kind, *map(values_of, kind.__annotations__.values())) for kind in SCHEMAS
)
batches = st.builds(Batch.of, st.integers(0, 1), numbers, st.lists(events, max_size=25))

msgpack_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.text(max_size=8), inner),
    max_leaves=15,
)
