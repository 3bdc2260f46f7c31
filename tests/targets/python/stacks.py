"""Threads whose stacks are known. It needs nothing but the standard library."""

import asyncio
import gc
import itertools
import os
import pickle
import queue
import re
import sys
import threading
import time

from commands import serve

first_lock, second_lock = threading.Lock(), threading.Lock()


def in_thread(name, body=None, *arguments):
    body = globals()[body or name]
    thread = threading.Thread(target=body, args=arguments, name=name, daemon=True)
    thread.start()
    return thread.native_id


def count_to(number):
    for _ in itertools.repeat(None, number):  # counting
        pass


def heavy():
    count_to(150_000)  # heavy


def light():
    count_to(50_000)


def mix():
    while True:
        heavy()
        light()


def nap():
    while True:
        time.sleep(0.001)  # napping


def wait_in_a_generator():
    def items():
        yield queue.Queue().get()  # in a generator

    class Consumer:
        def __init__(self):
            list(items())

    Consumer()


def wait_deep(depth):
    return wait_deep(depth - 1) if depth else threading.Event().wait()


def serve_in_asyncio():
    async def handle():
        count_to(100_000)

    async def accept():
        while True:
            await handle()
            await asyncio.sleep(0)

    asyncio.run(accept())


def make_and_drop_code():
    """Code objects take each other's addresses, and each has its own number for a name."""
    for number in itertools.count():
        names = {"count_to": count_to}
        exec(compile(f"def f{number}(): count_to(300_000)", f"made{number}", "exec"), names)
        names.pop(f"f{number}")()


def collect_often():
    kept = [[] for _ in range(3_000_000)]
    while kept:
        gc.collect()  # collecting
        time.sleep(0.3)


def backtrack():
    re.match(r"(a+)+$", "a" * 64 + "!")  # backtracking


def take_both(is_reversed):
    outer, inner = (second_lock, first_lock) if is_reversed else (first_lock, second_lock)
    with outer:
        while not inner.locked():
            time.sleep(0.01)
        with inner:  # deadlocked
            pass


def idle_in_asyncio():
    asyncio.run(asyncio.sleep(1000))


def sleep_long():
    while True:
        time.sleep(60)


def save_checkpoint():
    backtrack()


def unpickle_for_ever():
    class Slow:
        def __reduce__(self):
            return re.compile(r"(a+)+$").match, ("a" * 64 + "!",)

    pickle.loads(pickle.dumps(Slow()))


def fork_and_mix():
    if child := os.fork():
        return child
    return mix()


def start_anew():
    os.execv(sys.executable, [sys.executable, __file__])


def profile_a_mix(seconds, stack_rate=50):
    """Returns the report, and what the program has seen of the sampler's process."""
    import json
    import signal

    import liveprof

    signals = []
    signal.signal(signal.SIGCHLD, lambda *_: signals.append("SIGCHLD"))
    with liveprof.profile(stack_rate=stack_rate) as profile:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            heavy()
        try:
            children = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            children = None
    return json.loads(profile.report(format="json")), children, signals


def start_profiling():
    import liveprof

    liveprof.start()


def answer_requests():
    """Every 20th has a second cause for its time."""
    import liveprof

    def parse():
        time.sleep(0.005)

    def look_up():
        time.sleep(0.2)  # the slow part

    for number in itertools.count():
        with liveprof.span("request"):
            parse()
            if number % 20 == 0:
                look_up()
        liveprof.step()


serve(globals())
