"""Runs first in each Python under `liveprof run`, of any version, so its syntax is the oldest."""

import os
import sys


def _hand_over():
    # type: () -> None
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    if sys.version_info[:2] >= (3, 9) and os.environ.get("LIVEPROF_LAUNCHER"):
        try:
            from importlib.machinery import SourceFileLoader

            modules = {}
            for name in ("loader", "launched"):
                path = os.path.join(os.path.dirname(folder), name + ".py")
                modules[name] = type(sys)("liveprof_" + name)
                modules[name].__file__ = path
                SourceFileLoader("liveprof_" + name, path).exec_module(modules[name])
            modules["launched"].prepare(modules["loader"], os.environ["LIVEPROF_LAUNCHER"])
        except Exception:
            pass  # The program runs unwatched, and hears nothing of it.

    # We stand in the place of the user's own, if there is one.
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


_hand_over()
