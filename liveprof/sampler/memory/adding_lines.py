"""Finds a line of the user's that adds to an owner, by reading the source for the owner's name."""

import ast
import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from liveprof.sampler import source_text
from liveprof.walker.paths import Path
from liveprof.walker.walk import UsersCode

MAX_FILES = 200
MAX_FILE_SIZE = 512 << 10

_ADDING_METHODS = {
    *("append", "appendleft", "extend", "insert", "add", "update", "setdefault"),
    *("put", "put_nowait", "write"),
}
_CACHING_DECORATORS = ("cache", "lru_cache")


class AddingLine(NamedTuple):
    file: str
    number: int
    function: str
    is_attribute: bool


class AddingLines:
    def __init__(self, pid: int) -> None:
        self._lines_in = functools.lru_cache(MAX_FILES)(functools.partial(_lines_by_name, pid))

    def find(self, path: Path, code: UsersCode) -> AddingLine | None:
        """Only names are compared, so where several lines fit, this is the likeliest."""

        def likelihood(line: AddingLine) -> tuple[bool, bool]:
            return f"{line.function}()" in path.text, line.function in code.running

        files = sorted(code.files, key=lambda each: each != path.file)[:MAX_FILES]
        # A queue is added to by its own name, though its items are in one of its attributes.
        for position in reversed(range(len(path.names))[-2:]):
            name, is_attribute = path.names[position], position > 0
            for file in files:
                lines = [
                    each
                    for each in self._lines_in(file).get(name, ())
                    if each.is_attribute == (is_attribute or file != path.file)
                ]
                if lines:
                    return max(lines, key=likelihood)
        return None


def _lines_by_name(pid: int, file: str) -> dict[str, list[AddingLine]]:
    lines = defaultdict(list)
    try:
        module = ast.parse(source_text.whole_file(pid, file, MAX_FILE_SIZE))
        for function, node in _with_functions(module, "<module>"):
            match _target_of(node):
                case ast.Name(id=name):
                    lines[name].append(AddingLine(file, node.lineno, function, False))
                case ast.Attribute(attr=name):
                    lines[name].append(AddingLine(file, node.lineno, function, True))
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # It may be for a newer Python.
        return {}
    return lines


def _with_functions(node: ast.AST, function: str) -> Iterator[tuple[str, ast.stmt | ast.expr]]:
    for child in ast.iter_child_nodes(node):
        is_function = isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef)
        inner = getattr(child, "name", function) if is_function else function
        if isinstance(child, ast.stmt | ast.expr):
            yield inner, child
        yield from _with_functions(child, inner)


def _target_of(node: ast.AST) -> ast.expr | None:
    """What this statement or call makes larger."""
    match node:
        case ast.Call(func=ast.Attribute(value=target, attr=method)) if method in _ADDING_METHODS:
            return _without_subscripts(target)
        case ast.AugAssign(target=target, op=ast.Add() | ast.BitOr()):
            return _without_subscripts(target)
        case ast.Assign(targets=[*_, ast.Subscript() as target]):
            return _without_subscripts(target)
        case ast.Assign(targets=[target], value=value):  # As in `x = torch.cat([x, new])`.
            parts = (each for each in ast.walk(value) if type(each) is type(target))
            return target if ast.unparse(target) in map(ast.unparse, parts) else None
        case ast.FunctionDef(name=name, decorator_list=decorators):
            names = (ast.unparse(each).partition("(")[0].split(".")[-1] for each in decorators)
            return ast.Name(name) if any(each in _CACHING_DECORATORS for each in names) else None
    return None


def _without_subscripts(target: ast.expr) -> ast.expr:
    while isinstance(target, ast.Subscript):
        target = target.value
    return target
