"""Runs in a program that `liveprof run` started. Like `loader.py`, it stands alone.

Nothing is loaded until the program imports an engine, so its helpers and wrappers are left alone.
"""

import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow the start of every Python.
if TYPE_CHECKING:
    from typing import Any

WATCHED_IMPORTS = ("torch", "ctranslate2", "onnxruntime", "mindspore", "nvtx", "liveprof")


def prepare(loader: "Any", launcher: str) -> None:
    has_joined = False

    def join() -> None:
        nonlocal has_joined
        has_joined = loader.join(launcher, waits=True) or has_joined

    sys.meta_path.insert(0, loader.ImportWatcher(WATCHED_IMPORTS, join))
    os.register_at_fork(after_in_child=lambda: has_joined and loader.join(launcher, waits=False))
    if os.environ.get("LIVEPROF_AT_ONCE"):
        join()
