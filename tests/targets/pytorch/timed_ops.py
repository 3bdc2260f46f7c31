"""Ops whose durations are known, because the program times them itself."""

import contextlib
import threading
import time

import torch
from commands import serve
from torch.profiler import record_function

library = torch.library.Library("test", "DEF")
library.define("nap(Tensor x, float seconds) -> ()")
library.define("outer(Tensor x) -> ()")
library.define("hang(Tensor x) -> ()")
library.define("fail(Tensor x) -> ()")
library.define("nest(Tensor x, int depth) -> ()")
ONE = torch.ones(1)
naps, outers = [], []
has_started, may_end = threading.Event(), threading.Event()


def timed(durations, function, *arguments):
    start = time.perf_counter_ns()
    function(*arguments)
    durations.append(time.perf_counter_ns() - start)


def outer(x):
    torch.ops.test.nap(x, 0.02)
    time.sleep(0.01)
    torch.ops.test.nap(x, 0.02)


def hang(x):
    has_started.set()
    may_end.wait()


library.impl("nap", lambda x, seconds: timed(naps, time.sleep, seconds), "CPU")
library.impl("outer", outer, "CPU")
library.impl("hang", hang, "CPU")
library.impl("fail", lambda x: 1 / 0, "CPU")
library.impl("nest", lambda x, depth: torch.ops.test.nest(x, depth - 1) if depth else None, "CPU")


def run_outer(count):
    """Returns times from just inside each nap, and from just outside each outer op."""
    for _ in range(count):
        timed(outers, torch.ops.test.outer, ONE)
    return naps, outers


def take_naps(count, seconds):
    for _ in range(count):
        torch.ops.test.nap(ONE, seconds)


def start_hanging_in_a_step():
    import liveprof

    def update():
        with liveprof.span("update"), record_function("Optimizer.step#SGD.step"):
            torch.ops.test.hang(ONE)

    (thread := threading.Thread(target=update, daemon=True)).start()
    has_started.wait()
    return thread.native_id


def keep_alternating():
    def alternate():
        while True:
            for label, op in (("a", torch.sin), ("b", torch.cos)):
                with record_function(label):
                    op(ONE)

    threading.Thread(target=alternate, daemon=True).start()


def start_hanging():
    threading.Thread(target=torch.ops.test.hang, args=(ONE,), name="stuck", daemon=True).start()
    has_started.wait()


def stop_hanging():
    may_end.set()


def fail():
    try:
        torch.ops.test.fail(ONE)
    except ZeroDivisionError:
        torch.neg(ONE)


def nest(depth):
    torch.ops.test.nest(ONE, depth - 1)


def label(names):
    for name in names:
        with record_function(name):
            torch.neg(ONE)


def nest_labels(names):
    """Returns the time from just outside the first."""
    start = time.perf_counter_ns()
    with contextlib.ExitStack() as stack:
        for name in names:
            stack.enter_context(record_function(name))
        time.sleep(0.05)
    return time.perf_counter_ns() - start


def use_a_span():
    import liveprof

    with liveprof.span("late span"):
        torch.neg(ONE)


def overlap_labels():
    """As coroutines do: the first to begin is the first to end."""
    first, second = record_function("first"), record_function("second")
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    torch.neg(ONE)
    second.__exit__(None, None, None)
    torch.sin(ONE)


def end_label_elsewhere():
    traveller = record_function("traveller").__enter__()
    thread = threading.Thread(target=traveller.__exit__, args=(None, None, None))
    thread.start()
    thread.join()
    torch.cos(ONE)


def all_reduce(count):
    """Gloo begins each of these here, and ends it on a thread of its own."""
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    for _ in range(count):
        torch.distributed.all_reduce(torch.ones(4))
    torch.distributed.destroy_process_group()
    torch.cos(ONE)


serve(globals())
