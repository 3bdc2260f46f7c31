"""Checks that a value from outside is what a type annotation promises."""

import functools
import itertools
import math
import types
import typing
from collections.abc import Callable
from typing import Any

Check = Callable[[Any], bool]

_SCALAR_CHECKS: dict[Any, Check] = {
    int: lambda value: type(value) is int and 0 <= value < 2**64,
    float: lambda value: type(value) in (float, int) and value >= 0 and math.isfinite(value),
    str: lambda value: type(value) is str,
    bool: lambda value: type(value) is bool,
    types.NoneType: lambda value: value is None,
}


@functools.cache
def checker(annotation: Any) -> Check:
    """Takes scalars, unions and tuples. No number in the protocol is negative."""
    if annotation in _SCALAR_CHECKS:
        return _SCALAR_CHECKS[annotation]
    parts = typing.get_args(annotation)
    if typing.get_origin(annotation) is not tuple:
        options = [checker(part) for part in parts]
        return lambda value: any(option(value) for option in options)
    if parts[-1] is ...:
        items_check = column_checker(parts[0])
        return lambda value: type(value) is tuple and items_check(value)
    checks = [checker(part) for part in parts]
    return lambda value: (
        type(value) is tuple
        and len(value) == len(checks)
        and all(check(item) for check, item in zip(checks, value, strict=True))
    )


@functools.cache
def column_checker(annotation: Any) -> Check:
    """Checks a whole tuple of such values. Most are numbers, and need no loop in Python."""
    if annotation is int:
        return _are_whole_numbers
    if annotation == tuple[int, ...]:
        return lambda column: (
            set(map(type, column)) <= {tuple}
            and _are_whole_numbers(tuple(itertools.chain.from_iterable(column)))
        )
    check = checker(annotation)
    return lambda column: all(map(check, column))


def _are_whole_numbers(values: tuple[Any, ...]) -> bool:
    return not values or (
        set(map(type, values)) == {int} and min(values) >= 0 and max(values) < 2**64
    )
