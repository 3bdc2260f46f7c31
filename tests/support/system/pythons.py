"""This Python, the system's, and those named in LIVEPROF_TEST_PYTHONS or else pyenv's."""

import glob
import os
import subprocess
import sys

import pytest

SYSTEM = "/usr/bin/python3"
PYENV = ("~/.pyenv/versions/3.9.*/bin/python", "~/.pyenv/versions/3.1[0-5].*/bin/python")


def _is_usable(python):
    check = "import ctypes, sys; assert sys.version_info >= (3, 9)"
    return not subprocess.run([python, "-c", check], capture_output=True).returncode


NAMED = [path for path in os.environ.get("LIVEPROF_TEST_PYTHONS", "").split(":") if path]
_PATTERNS = [SYSTEM] if NAMED else [SYSTEM, *PYENV]
_FOUND = [path for pattern in _PATTERNS for path in sorted(glob.glob(os.path.expanduser(pattern)))]
_OTHERS = [*filter(_is_usable, _FOUND), *NAMED]
ALL = [sys.executable, *(each for each in _OTHERS if not os.path.samefile(each, sys.executable))]
each_python = pytest.mark.parametrize("python", ALL)


def answer_of(python, expression):
    program = f"import importlib.util, sys, sysconfig; print({expression})"
    return subprocess.check_output([python, "-c", program], text=True).strip()
