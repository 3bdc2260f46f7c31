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
    check_all = column_checker(annotation)
    return lambda value: check_all((value,))


@functools.cache
def column_checker(annotation: Any) -> Check:
    """Checks a whole tuple of such values. It takes them apart into columns, to need few loops."""
    if annotation is int:
        return _are_whole_numbers
    if annotation in (str, bool, types.NoneType):
        return lambda column: set(map(type, column)) <= {annotation}
    parts = typing.get_args(annotation)
    if isinstance(annotation, types.UnionType) and parts[1:] == (types.NoneType,):
        check_rest = column_checker(parts[0])
        return lambda column: check_rest(tuple(each for each in column if each is not None))
    if typing.get_origin(annotation) is not tuple:
        check = checker(annotation)
        return lambda column: all(map(check, column))
    if parts[-1] is ...:
        check_items = column_checker(parts[0])
        return lambda column: _are_tuples(column) and check_items(tuple(itertools.chain(*column)))
    checks = [column_checker(part) for part in parts]
    return lambda column: (
        _are_tuples(column)
        and set(map(len, column)) <= {len(checks)}
        and all(check(each) for check, each in zip(checks, zip(*column, strict=True), strict=False))
    )


def _are_tuples(values: tuple[Any, ...]) -> bool:
    return set(map(type, values)) <= {tuple}


def _are_whole_numbers(values: tuple[Any, ...]) -> bool:
    return not values or (
        set(map(type, values)) == {int} and min(values) >= 0 and max(values) < 2**64
    )
