"""Reading another process's Python from its memory, and rewriting bytecode."""

import argparse
import asyncio.base_events
import contextlib
import dataclasses
import dis
import os
import subprocess
import sys
import types
from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.cpython import bytecode, layout, lines
from liveprof.cpython.heap import Heap, UnreadableError
from liveprof.cpython.interpreter import Interpreter
from liveprof.cpython.stacks import StackReader
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory
from tests.python_layouts import layout_from_headers
from tests.support.system.pythons import answer_of, each_python
from tests.support.target import line_of
from tests.support.waiting import until

only_3_11 = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="it is 3.11's bytecode")


def interpreter_of(pid):
    starts = {path: each.start for path, each in MemoryMap.of(pid).libraries().items()}
    return Interpreter(Memory(pid).read, starts)


@each_python
def test_the_table_agrees_with_the_headers(python):
    if not os.path.exists(answer_of(python, "sysconfig.get_path('include')") + "/Python.h"):
        pytest.skip("it has no headers")
    expected = layout_from_headers(python)
    known = layout.known()[expected.build]
    # The GIL ends with a mutex, which is larger on aarch64. Only the start of that is waited on.
    assert known == dataclasses.replace(expected, gil_size=known.gil_size)
    assert 0 <= expected.gil_size - known.gil_size <= 16


def test_what_is_remembered_between_queries_never_goes_stale(start):
    target = start("objects")
    interpreter = interpreter_of(target.pid)
    for text in (None, "first", "second", None, "third"):
        target("replace_module", text)
        heap = interpreter.heap()
        assert heap.string(heap.follow(interpreter.imported(heap, "replaced"), "text")) == text


@each_python
def test_objects_threads_and_stacks(start, python):
    target = start("objects", python=python)
    tid = target("start_waiter")
    interpreter = interpreter_of(target.pid)
    heap = interpreter.heap()
    variables = heap.attributes(interpreter.imported(heap, "__main__"))
    for name in ("inline", "materialized", "grown", "shrunk", "fixed", "namespace"):
        strings = {key: heap.string(each) for key, each in heap.attributes(variables[name]).items()}
        assert strings == target("strings_of", name), name
    counts = {key: heap.count(each) for key, each in heap.by_name(variables["ordered"]).items()}
    assert counts == {"zero": 0, "small": 7, "large": 2**45 + 3, "negative": None}
    assert {0, 7} < {heap.count(each) for each in heap.parts(variables["ordered"], 8)}
    assert not heap.parts(variables["ordered"], 3)
    (pair,) = heap.parts(variables["nested"], 4)
    assert [heap.string(each) for each in heap.parts(pair, 4)] == ["left", "right"]
    slots = [heap.count(heap.follow(variables["slotted"], name)) for name in ("filled", "unset")]
    assert slots == [9, None]
    assert heap.is_instance(variables["inline"], variables["Plain"])
    assert not heap.is_instance(variables["fixed"], variables["Plain"])

    assert interpreter.thread_names() == {target.pid: "MainThread", tid: "wäiter"}
    assert interpreter.thread_ids() == {target.pid, tid}
    until(lambda: target("stack_of_waiter")[0][2] == "generate")
    reader, threads = StackReader(interpreter), {t.inner_tid: t for t in interpreter.threads()}
    frames = reader.stack(threads[tid])
    assert [[each.file, each.line, each.function] for each in frames] == target("stack_of_waiter")

    def innermost():
        with contextlib.suppress(UnreadableError, IndexError):
            return astuple(reader.stack(threads[target.pid])[0])[1:3]

    target("hold_the_gil")
    until(lambda: innermost() == (line_of("objects", "with the GIL"), "hold_the_gil"))


@given(st.sampled_from(list(layout.known().values())), st.randoms(use_true_random=True))
def test_memory_that_makes_no_sense_raises_one_kind_of_error(build, chance):
    """Most words are small, or point back into the same memory, so that reading goes deep."""
    choices = (lambda: chance.randrange(8), lambda: chance.randrange(512) * 8, lambda: -1 % 2**64)
    words = (chance.choice(choices)() | chance.choice((0, 0, 0, 0xB1 << 24)) for _ in range(1024))
    content = b"".join(word.to_bytes(8, "little") for word in words)
    heap = Heap(lambda address, size: content[address % 8192 :][:size], build)
    for question in (heap.attributes, heap.by_name, heap.string, heap.count, heap.byte_string):
        for address in range(64, 512, 8):
            with contextlib.suppress(UnreadableError):
                assert isinstance(question(address), dict | str | int | bytes | None)


def code_in(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_in(constant)


def functions_of(module):
    return list(code_in(module.__loader__.get_code(module.__name__)))[1:]


@pytest.mark.parametrize("module", [argparse, asyncio.base_events])
def test_each_instruction_has_the_line_that_python_gives_it(module):
    for code in functions_of(module):
        table, first = code.co_linetable, code.co_firstlineno
        for start, _, line in code.co_lines():
            assert lines.LineTable(sys.version_info[1], table, first).line_at(start) == (line or 0)


def rewritten(code):
    parts = bytecode.Code(code.co_code, code.co_linetable, code.co_exceptiontable)
    new, _ = bytecode.with_timer(parts, len(code.co_consts))
    return code.replace(
        co_code=new.bytecode,
        co_linetable=new.line_table,
        co_exceptiontable=new.exception_table,
        co_consts=(*code.co_consts, None),
        co_stacksize=code.co_stacksize + 2,
    )


def meaning_of(code, *, is_rewritten=False):
    """Each of its own instructions, with its line, its target and its handler, by their order."""
    listed = list(dis.get_instructions(code))
    names = [each.opname for each in listed]
    added = {index for index, name in enumerate(names) if name == "EXTENDED_ARG"}
    if is_rewritten:
        added |= {names.index("RESUME") + step for step in (1, 2, 3)}
        added |= {
            i - step for i, name in enumerate(names) if name == "RETURN_VALUE" for step in (1, 2)
        }
        for index, name in enumerate(names):
            is_handler = name == "PUSH_EXC_INFO" and "YIELD_VALUE" in names
            if is_handler or (name == "RESUME" and listed[index].arg):
                added |= {index + step for step in (1, 2, 3, 4)}
            elif name == "YIELD_VALUE":
                added |= {index - step for step in range(1, 7 if names[index - 1] == "SEND" else 5)}
    own = [each for index, each in enumerate(listed) if index not in added]

    def order(offset):
        return sum(each.offset < offset for each in own)

    instructions = [
        (
            each.opname,
            each.positions.lineno,
            order(each.argval) if each.opcode in dis.hasjrel else each.arg,
        )
        for each in own
    ]
    handlers = [
        (
            order(each.start),
            order(each.end),
            order(each.target),
            each.depth - is_rewritten,
            each.lasti,
        )
        for each in dis.Bytecode(code).exception_entries
    ]
    return instructions, handlers


@only_3_11
@pytest.mark.parametrize("module", [argparse, asyncio.base_events, subprocess])
def test_rewritten_code_has_the_same_instructions_jumps_lines_and_handlers(module):
    for code in functions_of(module):
        assert meaning_of(rewritten(code), is_rewritten=True) == meaning_of(code), code


def indented(statements):
    return "".join(f"    {line}\n" for statement in statements for line in statement.splitlines())


statements = st.recursive(
    st.sampled_from(
        [
            *("x += 1", "yield x", "yield from range(x % 3)", "x //= x % 4"),
            *("if x % 7 == 3: return x", "x += 1\n" * 30, "if x % 5 == 0: return\n" * 12),
        ]
    ),
    lambda inner: st.builds(
        lambda form, first, second: form.format(indented(first), indented(second)),
        st.sampled_from(
            [
                *(
                    "if x % 2:\n{}else:\n{}",
                    "for _ in range(2):\n{}else:\n{}",
                    "try:\n{}finally:\n{}",
                ),
                *("try:\n{}except ZeroDivisionError:\n{}", "with suppress(ArithmeticError):\n{}{}"),
            ]
        ),
        *[st.lists(inner, min_size=1, max_size=3)] * 2,
    ),
    max_leaves=8,
)


@only_3_11
@given(st.lists(statements, min_size=1, max_size=3), st.integers(0, 30))
def test_rewritten_code_gives_the_same_results(body, argument):
    def results(function):
        given_so_far = []
        try:
            generator = function(argument)
            while True:
                given_so_far.append(next(generator))
        except (StopIteration, ZeroDivisionError) as end:
            inner = end.__traceback__.tb_next
            return given_so_far, repr(end), inner and inner.tb_lineno

    namespace = {"suppress": contextlib.suppress}
    exec(f"def function(x):\n{indented(['yield', *body])}", namespace)
    function = namespace["function"]
    expected = results(function)
    function.__code__ = rewritten(function.__code__)
    assert results(function) == expected


@only_3_11
@pytest.mark.parametrize("thrown", [KeyError, ValueError, GeneratorExit])
def test_what_is_thrown_into_a_rewritten_await_comes_out_as_before(thrown):
    @types.coroutine
    def inner():
        try:
            yield
        except KeyError:
            return "caught"

    async def outer():
        try:
            return [await inner(), "went on"]
        except ValueError:
            return "handled"

    def outcome():
        coroutine = outer()
        coroutine.send(None)
        assert coroutine.cr_await.__name__ == "inner"
        with pytest.raises((StopIteration, GeneratorExit)) as end:
            coroutine.throw(thrown)
        return repr(end.value)

    expected = outcome()
    outer.__code__ = rewritten(outer.__code__)
    assert outcome() == expected
