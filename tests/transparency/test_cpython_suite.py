"""CPython's own tests. LIVEPROF_TEST_PYTHONS names further Pythons that have them."""

import importlib.util
import sys

import pytest

from tests.support.system.pythons import NAMED
from tests.transparency import IS_FULL
from tests.transparency.ways import assert_transparent

pytestmark = [
    pytest.mark.timeout(3600),
    pytest.mark.skipif(not importlib.util.find_spec("test"), reason="this Python has no tests"),
]

SHORT = [
    "test_finalization test_weakset test_fork1 test_wait4 test_select test_epoll",
    "test_threading test_thread test_threadsignals test_threading_local",
    "test_asyncio.test_timeouts test_asyncio.test_taskgroups",
]
REST = [
    "test_gc test_poll",
    "test_weakref",
    "test_signal test_selectors",
    "test_subprocess",
    "test_asyncio",
]

each_python = pytest.mark.parametrize("python", [sys.executable, *NAMED])


def assert_tests_transparent(modules, python):
    facts = assert_transparent("cpython_tests", *modules, python=python)
    assert sum(fact.endswith(": passed") for fact in facts) > 20


@each_python
@pytest.mark.parametrize("modules", SHORT + REST * IS_FULL)
def test_cpythons_own_tests(modules, python):
    assert_tests_transparent([f"test.{name}" for name in modules.split()], python)


@pytest.mark.skipif(not IS_FULL, reason="each takes minutes")
@each_python
@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_cpythons_tests_of_multiprocessing(method, python, monkeypatch):
    monkeypatch.setenv("START_METHOD", method)
    assert_tests_transparent(["multiprocessing_tests"], python)
