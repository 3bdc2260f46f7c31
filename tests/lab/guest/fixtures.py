"""A guest's plugin for pytest. That runs as root, to set the kernel up; liveprof runs as a user."""

import subprocess
import tempfile
from pathlib import Path

import pytest

from liveprof.linux import yama
from tests.support import native, waiting
from tests.support.commands import LIVEPROF
from tests.support.fixtures import cleanup, start, start_native

__all__ = ["cleanup", "start", "start_native"]

AS_USER = ("setpriv", "--reuid=1000", "--regid=1000", "--clear-groups")
USERS_LIVEPROF = (*AS_USER, *LIVEPROF)
SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")


def pytest_configure(config):
    waiting.slowness = 5
    config.addinivalue_line("markers", "smoke: one of the few that --smoke runs")
    SCOPE.write_text("0")


def pytest_runtest_logreport(report):
    """The summary may be half an hour away."""
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """There is no way back from Yama's highest scope."""
    items.sort(
        key=lambda item: hasattr(item, "callspec") and item.callspec.params.get("scope") == 3
    )


@pytest.fixture(autouse=True)
def _in_scope(request):
    """A test's parameter `scope` sets Yama's."""
    scope = request.node.callspec.params.get("scope", 0) if hasattr(request.node, "callspec") else 0
    if yama.scope() != scope:
        SCOPE.write_text(str(scope))


@pytest.fixture(scope="session")
def public_folder():
    """Unlike pytest's own temporary folders, the user may enter it."""
    (folder := Path(tempfile.mkdtemp())).chmod(0o777)
    return folder


@pytest.fixture(scope="session")
def compiled(public_folder):
    return native.Compiler(public_folder, ["gcc", "-DSLOWNESS=100"])


def notices_in(report):
    """An emulated attach is slow enough for a notice of its own."""
    return [each for each in report["processes"][0]["notices"] if "hooks were off" not in each]


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)
