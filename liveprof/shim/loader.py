"""Starts the shim in this very process. For `liveprof run` and the Python API.

Under `run` this file is loaded by its path, in every Python from 3.9 on. So it imports nothing that
Python has not loaded already, until the program imports an engine.
"""

import _weakref
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection
    from typing import Any

LIBRARY_PATH = os.path.join(os.path.dirname(os.path.abspath(__file__)), "libliveprof.so")
WATCHED_IMPORTS = (
    *("torch", "ctranslate2", "onnxruntime", "mindspore", "jax", "llama_cpp", "_pywhispercpp"),
    *("nvtx", "liveprof"),
)
_WEB_IMPORTS = ("flask", "starlette.applications", "gunicorn.workers.base")
# These fork workers. Any other child may be about to enter a sandbox, which takes a single thread.
_WORKER_FORKERS = ("multiprocessing.popen_fork", "multiprocessing.forkserver", "gunicorn.arbiter")


def start_shim() -> None:
    """Returns once the shim listens, or raises OSError. A forked child may call it again."""
    import ctypes

    start = ctypes.CDLL(LIBRARY_PATH).liveprof_start
    start.restype = ctypes.c_char_p
    if problem := start():
        raise OSError(problem.decode())


def prepare_launched(launcher: str) -> None:
    """Nothing is loaded until the program imports an engine, so its helpers are left alone."""
    names = WATCHED_IMPORTS + _WEB_IMPORTS * bool(os.environ.get("LIVEPROF_REQUESTS"))
    watcher = ImportWatcher(names, "liveprof_join", launcher)
    sys.meta_path.insert(0, watcher)
    if os.environ.get("LIVEPROF_AT_ONCE"):
        watcher.callback()(None)


def sandbox() -> str:
    """A text that changes with each seccomp filter that this thread gets."""
    with open("/proc/thread-self/status", "rb") as status:
        counts = [line.split()[1] for line in status if line.startswith(b"Seccomp")]
    return "seccomp:" + b"/".join(counts).decode()


def prepare_idle(first_sandbox: str) -> None:
    """NumPy counts too, so that a job with no engine of ours still has its stacks."""

    def is_safe() -> bool:
        """A filter that the job has added may kill it for the shim's system calls."""
        try:
            return sandbox() == first_sandbox
        except OSError:
            return False

    watcher = ImportWatcher((*WATCHED_IMPORTS, "numpy"), "liveprof_stand_by", "", is_safe)
    sys.meta_path.insert(0, watcher)

    def stand_by_in_worker() -> None:
        forker = sys._getframe().f_back
        is_worker = forker and forker.f_globals.get("__name__") in _WORKER_FORKERS
        if is_worker and watcher.has_heard and is_safe():
            watcher.callback()(None)

    os.register_at_fork(after_in_child=stand_by_in_worker)


class ImportWatcher:
    """Calls a function of `src/entry.h` whenever one of the named modules has been imported.

    It is on `sys.meta_path` only to hear of imports. It finds nothing, so it changes none.
    """

    def __init__(
        self,
        names: "Collection[str]",
        function: str,
        launcher: str,
        is_safe: "Callable[[], bool]" = lambda: True,
    ) -> None:
        self._is_safe = is_safe
        self._names = names
        self._function = function
        self._launcher = launcher
        self._endings: dict[str, object] = {}

    @property
    def has_heard(self) -> bool:
        return bool(self._endings)

    def callback(self) -> "Callable[[object], object]":
        """Runs no Python code, which would swallow a KeyboardInterrupt in a weakref callback."""
        import ctypes
        import types

        function = ctypes.CDLL(LIBRARY_PATH)[self._function]
        function.argtypes, function.restype = (ctypes.c_char_p, ctypes.py_object), None
        return types.MethodType(function, self._launcher.encode())

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> None:
        if name not in self._names or not self._is_safe():
            return
        try:
            # An import has a lock for its module, and drops that as its last step.
            lock = sys.modules["_frozen_importlib"]._module_locks[name]()
            self._endings[name] = _weakref.ref(lock, self.callback())
        except (KeyError, OSError, ImportError):
            return  # The module is only being looked up, or the shim cannot be loaded here.
