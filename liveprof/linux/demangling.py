"""C++ names as people write them, by the C++ runtime's own demangler."""

import ctypes
import functools
import re
from collections.abc import Callable

MAX_LENGTH = 1024  # The demangler recurses, and keeps its work on the stack.

_ABI_TAG = re.compile(r"\[abi:\w+\]")


@functools.cache
def _demangler() -> Callable[..., int | None] | None:
    try:
        function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except (OSError, AttributeError):
        return None
    function.restype = ctypes.c_void_p
    return function


@functools.cache
def _free() -> Callable[..., object]:
    return ctypes.CDLL(None).free


def can_demangle() -> bool:
    return _demangler() is not None


def demangled(symbol: str) -> str:
    """Returns the symbol unchanged if it is not a C++ name, or cannot be demangled."""
    demangle = _demangler() if symbol.startswith("_Z") and len(symbol) <= MAX_LENGTH else None
    text = demangle and demangle(symbol.encode(errors="replace"), None, None, None)
    if not text:
        return symbol
    name = ctypes.string_at(text).decode(errors="replace")
    _free()(ctypes.c_void_p(text))
    return _ABI_TAG.sub("", name)


def without_parameters(name: str) -> str:
    depth = 0
    for index in range(name.rfind(")"), 0, -1):
        depth += (name[index] == ")") - (name[index] == "(")
        if not depth:
            return name[:index]
    return name
