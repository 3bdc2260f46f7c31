"""Starts the shim in this very process. For `liveprof run` and the Python API.

Under `run` this file is loaded by its path, so it needs only Python 3.9 and its standard library.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow the start of every Python.
if TYPE_CHECKING:
    from collections.abc import Callable, Collection
    from typing import Any

LIBRARY_PATH = os.path.join(os.path.dirname(os.path.abspath(__file__)), "libliveprof.so")


def start_shim() -> None:
    """Returns once it is listening. Raises OSError if it cannot. A forked child may call again."""
    import ctypes

    start = ctypes.CDLL(LIBRARY_PATH).liveprof_start
    start.restype = ctypes.c_char_p
    if problem := start():
        raise OSError(problem.decode())


def join(launcher: str, *, waits: bool) -> bool:
    """As `src/launcher.h` describes. With anything amiss, the program just goes on."""
    try:
        import ctypes

        return bool(ctypes.CDLL(LIBRARY_PATH).liveprof_join(launcher.encode(), waits) & 0xFF)
    except (OSError, ImportError):
        return False


class ImportWatcher:
    """An entry for `sys.meta_path` that calls back once one of some modules has been imported."""

    def __init__(self, names: Collection[str], on_import: Callable[[], None]) -> None:
        self._names = set(names)
        self._on_import = on_import

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._names:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self._on_import)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, real: Any, on_import: Callable[[], None]) -> None:
        self._real = real
        self._on_import = on_import

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._real
        self._real.exec_module(module)
        # Python would say so only after we return, and probes leave a module alone until then.
        module.__spec__._initializing = False
        self._on_import()
