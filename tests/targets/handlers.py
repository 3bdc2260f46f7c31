"""Functions of every kind, held by a router as a web framework holds them."""

import asyncio
import functools
import inspect
import threading
import time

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
    return results, [(str(inspect.signature(route)), inspect.getsource(route)) for route in ROUTES]


def is_untouched():
    if any("liveprof" in name for name in globals()):
        return False
    return all(route.__code__ is code for route, code in zip(ROUTES, CODES))


def wait_for_ever(started):
    started.set()
    threading.Event().wait()  # the wait


def start_waiter():
    started = threading.Event()
    threading.Thread(target=wait_for_ever, args=(started,), name="waiter", daemon=True).start()
    started.wait()


serve(globals())
