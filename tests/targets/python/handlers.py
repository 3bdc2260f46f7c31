"""Functions of every kind, held by a router as a web framework holds them."""

import asyncio
import contextlib
import ctypes
import functools
import inspect
import marshal
import os
import sys
import threading
import time
import traceback
import types
import weakref

from commands import serve


def handle(request, /, delay=0.02, *rest, factor=2, **options):
    time.sleep(delay)
    return request * factor, rest, options


def stream(count):
    yield from range(count)
    return "done"


async def fetch(key):
    await asyncio.sleep(0.02)
    return key


def fail():
    raise KeyError


@functools.lru_cache(maxsize=0)
def cached():
    return 1


class Base:
    def greet(self):
        return "hello"


class Service(Base):
    def greet(self):
        return super().greet() + "!"

    @staticmethod
    def version():
        return 3


def make_counter():
    calls = 0

    def counter():
        nonlocal calls
        calls += 1
        return calls > 0

    return counter


def passing_on(function):
    @functools.wraps(function)
    def wrapper():
        return function()

    return wrapper


async def crunch(does_fail):
    """Returns how long it has run and awaited, by its own clock."""
    began = time.perf_counter_ns()
    time.sleep(0.05)
    suspended = time.perf_counter_ns()
    future = asyncio.get_running_loop().create_future()
    end = (future.set_exception, OSError()) if does_fail else (future.set_result, None)
    asyncio.get_running_loop().call_later(0.2, *end)
    with contextlib.suppress(OSError):
        await future
    resumed = time.perf_counter_ns()
    time.sleep(0.05)
    times = suspended - began + time.perf_counter_ns() - resumed, resumed - suspended
    if does_fail:
        raise KeyError(times)
    return times


def crunch_twice_and_cancel_a_fetch():
    async def main():
        task = asyncio.ensure_future(fetch("never"))
        await asyncio.sleep(0)
        task.cancel()
        first = await crunch(False)
        try:
            await crunch(True)
        except KeyError as error:
            return [a + b for a, b in zip(first, error.args[0])]

    return asyncio.run(main())


async def ticks():
    yield await asyncio.sleep(0)


async def overlap():
    return await asyncio.gather(fetch("a"), fetch("b")), [each async for each in ticks()]


def examine(batch):
    reference = weakref.ref(batch)
    del batch
    return reference() is None, [(each.name, each.lineno) for each in traceback.extract_stack()]


def observe():
    copy = types.FunctionType(marshal.loads(marshal.dumps(handle.__code__)), globals())
    return examine(Base()), copy(3, 0, factor=2), sorted(globals())


def pickled():
    import cloudpickle

    return cloudpickle.dumps(handle).hex()


# These two share their code, and only the first is timed.
decorated, its_twin = passing_on(int), passing_on(float)
counter = make_counter()
ROUTES = [handle, stream, fetch, fail, Service.greet, Service.version, counter, cached.__wrapped__]
CODES = [route.__code__ for route in ROUTES]


def call_all():
    handle, stream, fetch, fail, greet, version, counter, cached = ROUTES
    results = [handle(1), handle(2, 0.02, 9, factor=5, extra=1), list(stream(2))]
    try:
        fail()
    except KeyError:
        results += [asyncio.run(fetch("k")), greet(Service()), version(), counter(), cached()]
    results += [decorated(), its_twin(), asyncio.run(overlap())]
    return results, [(str(inspect.signature(route)), inspect.getsource(route)) for route in ROUTES]


def is_untouched():
    if sys.version_info >= (3, 12):
        return not any(map(sys.monitoring.get_tool, range(6)))
    evaluator = ctypes.pythonapi._PyInterpreterState_GetEvalFrameFunc
    interpreter = ctypes.pythonapi.PyInterpreterState_Main
    evaluator.restype = interpreter.restype = ctypes.c_void_p
    usual = ctypes.cast(ctypes.pythonapi._PyEval_EvalFrameDefault, ctypes.c_void_p).value
    has_own_code = all(route.__code__ is code for route, code in zip(ROUTES, CODES))
    return has_own_code and evaluator(ctypes.c_void_p(interpreter())) == usual


def is_untouched_in_a_child():
    if not (child := os.fork()):
        os._exit(not is_untouched())
    return not os.waitpid(child, 0)[1]


def wait_for_ever(started):
    started.set()
    threading.Event().wait()  # the wait


def start_waiter():
    started = threading.Event()
    threading.Thread(target=wait_for_ever, args=(started,), name="waiter", daemon=True).start()
    started.wait()


serve(globals())
