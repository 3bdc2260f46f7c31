"""Runs first in each Python under `liveprof run`, of any version, so its syntax is the oldest."""

import os
import sys


def _hand_over():
    # type: () -> None
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    sys.path_importer_cache.pop(folder, None)
    launcher = os.environ.get("LIVEPROF_LAUNCHER")
    if sys.version_info[:2] >= (3, 9) and (launcher or os.environ.get("LIVEPROF_IDLE")):
        try:
            loader = type(sys)("liveprof_loader")
            loader.__file__ = os.path.join(os.path.dirname(folder), "loader.py")
            source = sys.modules["_frozen_importlib_external"].SourceFileLoader
            source(loader.__name__, loader.__file__).exec_module(loader)
            if os.environ.get("LIVEPROF_IDLE"):
                loader.prepare_idle(os.environ["LIVEPROF_IDLE"])
            if launcher:
                loader.prepare_launched(launcher)
        except Exception:
            pass  # The program runs unwatched, and hears nothing of it.

    # The user's own sitecustomize takes our place. With none, `site` gets its usual ImportError.
    this = sys.modules.pop("sitecustomize")  # noqa: F841  Python 2 would clear its globals.
    __import__("sitecustomize")


_hand_over()
