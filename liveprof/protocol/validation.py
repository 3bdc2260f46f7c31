"""Checks that a value from msgpack has the type that an annotation promises."""

import functools
import operator
import sys
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any

import msgspec

# No number in the protocol is negative or infinite. Msgpack itself limits integers to 64 bits.
_BOUNDED_NUMBERS = {
    int: Annotated[int, msgspec.Meta(ge=0)],
    float: Annotated[float, msgspec.Meta(ge=0, le=sys.float_info.max)],
}


@functools.cache
def checker(annotation: Any) -> Callable[[object], bool]:
    """The annotation may be built from scalars, unions and tuples."""
    # Msgspec compiles a Struct once, but any other type again for each value.
    wrapper = msgspec.defstruct("Wrapper", [("value", _bounded(annotation))], array_like=True)

    def is_valid(value: object) -> bool:
        try:
            msgspec.convert((value,), wrapper)
        except msgspec.ValidationError:
            return False
        return True

    return is_valid


def _bounded(annotation: Any) -> Any:
    if not (parts := tuple(map(_bounded, typing.get_args(annotation)))):
        return _BOUNDED_NUMBERS.get(annotation, annotation)
    is_tuple = typing.get_origin(annotation) is tuple
    return types.GenericAlias(tuple, parts) if is_tuple else functools.reduce(operator.or_, parts)
