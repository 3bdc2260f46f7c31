import os
import subprocess

import pytest


@pytest.fixture(autouse=True)
def _with_no_child_processes(monkeypatch):
    def refuse(*arguments, **options):
        pytest.fail("a test that starts a process belongs in tests/e2e")

    monkeypatch.setattr(subprocess.Popen, "__init__", refuse)
    monkeypatch.setattr(os, "fork", refuse)
