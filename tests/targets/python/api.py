"""Uses the Python API. With `late`, it imports torch only when told to."""

import asyncio
import contextlib
import itertools
import json
import multiprocessing
import os
import resource
import signal
import sys
import threading
import time

from commands import serve

import liveprof

if sys.argv[1:] != ["late"]:
    import torch


def work(count):
    one = torch.ones(1)
    for _ in range(count):
        torch.neg(one)


def report(profile):
    return json.loads(profile.report(format="json"))


def profile_block():
    work(100)
    with liveprof.profile() as profile:
        work(3)
        so_far = report(profile)
        work(4)
    work(100)
    return so_far, report(profile), profile.report()


def import_inside():
    global torch
    with liveprof.profile() as profile:
        import torch

        work(5)
    return report(profile)


def run_steps(first, last, output):
    """Step N makes 2**N calls, so the total tells which steps were collected."""
    with liveprof.profile(steps=range(first, last), output=output):
        for number in range(6):
            with liveprof.span("body"):
                work(2**number)
            liveprof.step()


def start_without_collecting():
    liveprof.start(collect=False)


def switch(pattern):
    with liveprof.profile(collect=False) as profile:
        for number, is_on in enumerate(pattern):
            liveprof.collect(is_on)
            work(2**number)
            liveprof.step()
    return report(profile)


@liveprof.span("function")
def double(value):
    return 2 * value


@liveprof.span("generator")
def count_up():
    yield from range(3)


@liveprof.span("coroutine")
async def nap():
    await asyncio.sleep(0.05)
    return "rested"


async def two_naps():
    return await asyncio.gather(nap(), nap())


def use_spans():
    try:
        with liveprof.span("fails"):
            raise KeyError
    except KeyError:
        return double(21), list(count_up()), asyncio.run(two_naps()), double.__name__


def profile_spans():
    with liveprof.profile() as profile:
        results = use_spans()
    return results, report(profile)


def has_sinks():
    return bool(liveprof.api.spans.SINKS)


def misuse():
    seen = []
    liveprof.stop()
    liveprof.step()
    try:
        with liveprof.profile() as profile:
            work(2)
            try:
                liveprof.start()
            except liveprof.LiveprofError as error:
                seen.append(str(error))
            raise KeyError("the program's own")
    except KeyError as error:
        seen.append(error.args[0])
    liveprof.stop()
    with liveprof.profile() as again:
        work(3)
        liveprof.stop()
    return seen, report(profile), report(again)


def fork(parents_output, childs_output):
    with liveprof.profile(output=parents_output):
        work(1)
        child = os.fork()
        if not child:
            work(100)
            liveprof.start(output=childs_output)
            work(7)
            sys.exit()  # Through the `with` block and the exit handlers, as a careless child does.
        status = os.waitpid(child, 0)[1]
        work(1)
    return status


def share_a_span():
    shared = liveprof.span("shared")

    async def use(delay):
        await asyncio.sleep(delay)
        with shared:
            await asyncio.sleep(0.1)

    async def use_twice():
        await asyncio.gather(use(0), use(0.05))

    with liveprof.profile() as profile:
        asyncio.run(use_twice())
        with contextlib.ExitStack() as stack:
            stack.enter_context(liveprof.span("stacked"))
        liveprof.collect(True)
        liveprof.step()
    return report(profile)


def wait_for_a_signal():
    with liveprof.profile():
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        os.kill(os.getpid(), signal.SIGTERM)
        return signal.sigwait({signal.SIGTERM})


def record_in_a_worker(output):
    def body():
        liveprof.start(output=output)
        work(4)

    worker = multiprocessing.get_context("fork").Process(target=body)
    worker.start()
    worker.join()


def raise_with_a_full_disk(output):
    try:
        with liveprof.profile(output=output):
            resource.setrlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
            raise KeyError
    except KeyError:
        return "caught"


def start_with_a_full_disk(output):
    liveprof.start(output=output)
    resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(output) or 200, -1))


def nest_spans():
    with liveprof.profile() as profile:
        start = time.perf_counter_ns()
        with liveprof.span("same"), liveprof.span("other"), liveprof.span("same"):
            time.sleep(0.05)
        elapsed = time.perf_counter_ns() - start
    return elapsed, report(profile)


def interrupt_everywhere(folder):
    """Raises at each line of `profile` in turn. Returns at how many."""

    def trace(frame, event, _):
        nonlocal lines_left
        if not frame.f_code.co_filename.endswith(("profiler.py", "own_process.py")):
            return None
        if event == "line" and (lines_left := lines_left - 1) == 0:
            raise KeyboardInterrupt
        return trace

    for line in itertools.count(1):
        lines_left = line
        with contextlib.suppress(KeyboardInterrupt):
            sys.settrace(trace)
            with liveprof.profile(output=f"{folder}/{line}.mcap"):
                pass
        sys.settrace(None)
        if lines_left > 0:
            break
        liveprof.stop()
        for thread in set(threading.enumerate()) - {threading.main_thread()}:
            thread.join(20)
            assert not thread.is_alive(), (line, thread)
        assert not any("liveprof" in repr(each) for each in sys.meta_path), line
    return line


def start_idle():
    liveprof.start(collect=False)


serve(globals())
