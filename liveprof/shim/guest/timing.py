"""Connects the program's spans to the shim, and times its functions, for as long as viewers ask."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

count_span: Callable[[str, str, int], bool]

SPANS_MODULE = "liveprof.api.spans"
CO_VARARGS, CO_VARKEYWORDS = 0x04, 0x08
CO_GENERATOR, CO_COROUTINE, CO_ITERABLE_COROUTINE, CO_ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200
ONLY_PARSE = 0x400
PLACEHOLDER = "liveprof's helpers"

# The outer function only makes the original's free variables free here too: code can be swapped
# only for code with as many. The helpers are a global, which `torch.compile` can trace through, and
# also a constant, for a call that starts just as we take that global away.
WRAPPER = """
def outer({free_variables}):
    {define} wrapper({parameters}):
        if False: [{free_variables}]
        try:
            _liveprof = {helpers}
        except NameError:
            _liveprof = {placeholder!r}
        _liveprof_call, _liveprof_is_compiling, _liveprof_now, _liveprof_count = _liveprof
        if _liveprof_is_compiling():
            return ({delegate} _liveprof_call({arguments}))
        _liveprof_start = _liveprof_now()
        try:
            return ({delegate} _liveprof_call({arguments}))
        finally:
            _liveprof_count({kind!r}, {name!r}, _liveprof_now() - _liveprof_start)
"""

# By the viewer that asked.
_wanted: dict[str, set[FunctionType]] = {}
# Each timed function's own code, and the code that we gave it.
_swapped: dict[FunctionType, tuple[CodeType, CodeType]] = {}


def connect(
    viewer: str, functions: tuple[tuple[str, str, str], ...]
) -> tuple[tuple[str, str], ...]:
    """Each is "module:qualname", a kind and a label. Returns why any is not being timed."""
    wanted = _wanted.setdefault(viewer, set())
    sinks = _span_sinks()
    if count_span not in sinks:
        sinks.append(count_span)
    problems = []
    for name, kind, label in functions:
        try:
            function = _find(name)
            if function not in _swapped:
                _swap(function, kind, label)
            wanted.add(function)
        except LookupError as problem:
            problems.append((name, str(problem)))
    return tuple(problems)


def disconnect(viewer: str) -> None:
    _wanted.pop(viewer, None)
    for function in _swapped.keys() - set().union(*_wanted.values()):
        own, ours = _swapped.pop(function)
        if function.__code__ is ours:
            function.__code__ = own
        function.__globals__.pop(_helpers_name(function), None)
    if not _wanted and count_span in (sinks := _span_sinks()):
        sinks.remove(count_span)


def _span_sinks() -> list[Any]:
    return getattr(sys.modules.get(SPANS_MODULE), "SINKS", [])


def _member(owner: object, name: str) -> Any:
    """Straight from the dictionaries, so that none of the program's code runs."""
    is_class = issubclass(type(owner), type)
    classes = type.__dict__["__mro__"].__get__(owner if is_class else type(owner))
    namespaces = [type.__dict__["__dict__"].__get__(each) for each in classes]
    if not is_class and type(owner).__dictoffset__:
        namespaces.insert(0, object.__getattribute__(owner, "__dict__"))
    return next((namespace[name] for namespace in namespaces if name in namespace), None)


def _find(name: str) -> FunctionType:
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    if found is None:
        raise LookupError(f"it has not imported {module}; a script is called __main__")
    for part in path.split("."):
        found = _member(found, part)
        if found is None:
            raise LookupError(f"{module} has no {path}")
    if type(found).__name__ in ("method", "staticmethod", "classmethod"):
        found = found.__func__
    if type(found) is not FunctionType:
        found = _member(found, "__wrapped__") or found
    if type(found) is not FunctionType:
        raise LookupError(f"it is a {type(found).__name__}, not a function written in Python")
    return found


def _swap(function: FunctionType, kind: str, name: str) -> None:
    """Changes the function's code, not its name's binding: routers and callers hold the object."""
    own = function.__code__
    if own.co_flags & CO_ASYNC_GENERATOR:
        raise LookupError("it is an asynchronous generator, which cannot be wrapped faithfully")
    copy = FunctionType(own, function.__globals__, function.__name__, None, function.__closure__)
    copy.__qualname__ = function.__qualname__
    compiler = getattr(sys.modules.get("torch"), "__dict__", {}).get("compiler")
    helpers = (copy, getattr(compiler, "is_compiling", bool), time.perf_counter_ns, count_span)

    tree = compile(_wrapper_source(function, kind, name), own.co_filename, "exec", ONLY_PARSE)
    # So that tracebacks, and tools that read a function's source, find the real one.
    _move_to_line(tree, own.co_firstlineno)
    (outer,) = _code_in(compile(tree, own.co_filename, "exec"))
    (wrapper,) = _code_in(outer)
    constants = tuple(helpers if each == PLACEHOLDER else each for each in wrapper.co_consts)
    flags = wrapper.co_flags | own.co_flags & CO_ITERABLE_COROUTINE
    ours = wrapper.replace(co_consts=constants, co_name=own.co_name, co_flags=flags)
    function.__globals__[_helpers_name(function)] = helpers
    function.__code__ = ours
    _swapped[function] = (own, ours)


def _helpers_name(function: FunctionType) -> str:
    return f"_liveprof_{id(function):x}"


def _move_to_line(node: Any, line: int) -> None:
    if hasattr(node, "lineno"):
        node.lineno = node.end_lineno = line
        node.col_offset = node.end_col_offset = 0
    for child in node if type(node) is list else map(node.__dict__.get, node._fields):
        if type(child) is list or hasattr(child, "_fields"):
            _move_to_line(child, line)


def _code_in(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _wrapper_source(function: FunctionType, kind: str, name: str) -> str:
    """With the same signature, so that defaults, introspection and wrong calls behave as before."""
    code = function.__code__
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest = [f"*{next(names)}"] if code.co_flags & CO_VARARGS else []
    options = [f"**{next(names)}"] if code.co_flags & CO_VARKEYWORDS else []

    parameters = [*positional, *(rest or ["*"] * bool(keywords)), *keywords, *options]
    if code.co_posonlyargcount:
        parameters.insert(code.co_posonlyargcount, "/")
    is_coroutine = code.co_flags & CO_COROUTINE
    return WRAPPER.format(
        free_variables=", ".join(code.co_freevars),
        define="async def" if is_coroutine else "def",
        parameters=", ".join(parameters),
        helpers=_helpers_name(function),
        placeholder=PLACEHOLDER,
        kind=kind,
        name=name,
        delegate="await" if is_coroutine else "yield from" if code.co_flags & CO_GENERATOR else "",
        arguments=", ".join([*positional, *rest, *(f"{k}={k}" for k in keywords), *options]),
    )
