import functools
import os
import signal
import time

import pytest
from hypothesis import settings

from liveprof.shim import build
from tests.support.commands import compile_as_pip_does
from tests.support.fixtures import cleanup, compiled, start, start_native
from tests.support.system import gpu_doubles

__all__ = ["cleanup", "compiled", "start", "start_native"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=200)
settings.load_profile("seeded")


def pytest_sessionstart():
    os.environ["TZ"] = "UTC"
    time.tzset()
    # A shell's background job ignores these, and the programs under test would inherit that.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    compile_as_pip_does()
    # An editable install does not notice a change to the C.
    if not build.OUTPUT.exists() or build.build_id().encode() not in build.OUTPUT.read_bytes():
        build.compile_shim()
    edited = max(each.stat().st_mtime for each in build.WALKER_SOURCE_FOLDER.iterdir())
    if not build.WALKER_OUTPUT.exists() or build.WALKER_OUTPUT.stat().st_mtime < edited:
        build.compile_walker()


@pytest.fixture
def snap_compare(snap_compare):
    """The app's first refresh comes before its layout. This does not leave the next to a timer."""

    async def settle(pilot):
        await pilot.pause()
        pilot.app.refresh_view()
        await pilot.pause()

    return functools.partial(snap_compare, run_before=settle)


@pytest.fixture(autouse=True)
def _with_no_settings_of_the_users(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.delenv("LC_ALL", raising=False)
    monkeypatch.delenv("NO_COLOR", raising=False)


@pytest.fixture(scope="session")
def gpu_drivers(tmp_path_factory):
    gpu_doubles.build_drivers(folder := tmp_path_factory.mktemp("gpu"))
    return folder


@pytest.fixture(scope="session")
def doubles(gpu_drivers):
    gpu_doubles.build_engines(gpu_drivers)
    return gpu_drivers


@pytest.fixture
def driver(gpu_drivers, tmp_path_factory):
    return gpu_doubles.Driver(gpu_drivers, tmp_path_factory.mktemp("nvml"))
