"""A process whose time goes into native code that no engine accounts for."""

import os
import re
import shlex
import subprocess

import pytest

from liveprof.linux import perf
from liveprof.monitor.process import unknown_code
from tests.support.commands import calls
from tests.support.waiting import until
from tests.support.watching import Watching


@pytest.fixture
def start_hot(cleanup, compiled):
    def start_hot(*flags):
        library = compiled("hot_library", "-shared", "-fPIC", output="libhot.so")
        output = f"hot{len(flags)}"
        program = compiled("hot_library", "-DPROGRAM", *flags, library, output=output)
        process = cleanup.enter_context(subprocess.Popen([program], stdout=subprocess.PIPE))
        cleanup.callback(process.kill)
        process.stdout.readline()
        return process

    return start_hot


def test_the_library_is_named_with_a_probe_that_works(start_hot, monkeypatch):
    try:
        perf.AddressSamples(os.getpid()).close()
    except OSError:
        pytest.skip("this kernel allows no perf events")
    # Beside other tests, it may get little of a core.
    monkeypatch.setattr(unknown_code, "LEAST_CORES", 0.01)
    process = start_hot()
    with Watching(process.pid, budget=1) as watching:
        found = until(lambda: re.search(r"is in libhot\.so, .* --probe (\S+)\.", watching.notices))
    with Watching(process.pid, budget=1, probes=tuple(shlex.split(found[1]))) as watching:
        watching.until(lambda report: calls(report).get("hot_sum"))
    assert process.poll() is None


def test_a_static_build_of_ggml_is_told_what_to_do(start_hot):
    with Watching(start_hot("-DWITH_GGML").pid, budget=1) as watching:
        until(lambda: "-DBUILD_SHARED_LIBS=ON" in watching.notices)
