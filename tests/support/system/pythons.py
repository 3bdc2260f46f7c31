"""The Pythons on this machine, and any further ones named in LIVEPROF_TEST_PYTHONS."""

import glob
import os
import subprocess
import sys

import pytest

PATTERNS = (
    "/usr/bin/python3",
    "~/.pyenv/versions/3.9.*/bin/python",
    "~/.pyenv/versions/3.1[0-5].*/bin/python",
)


def _is_usable(python):
    check = "import ctypes, sys; assert sys.version_info >= (3, 9)"
    return not subprocess.run([python, "-c", check], capture_output=True).returncode


NAMED = [path for path in os.environ.get("LIVEPROF_TEST_PYTHONS", "").split(":") if path]
_FOUND = [path for pattern in PATTERNS for path in sorted(glob.glob(os.path.expanduser(pattern)))]
ALL = [sys.executable, *filter(_is_usable, _FOUND), *NAMED]
each_python = pytest.mark.parametrize("python", ALL)


def answer_of(python, expression):
    program = f"import importlib.util, sys, sysconfig; print({expression})"
    return subprocess.check_output([python, "-c", program], text=True).strip()
