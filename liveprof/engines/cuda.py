"""CUDA, under any engine: which GPUs a process uses, and a CUPTI to time their kernels with."""

import glob
import os
import re
import sysconfig
from collections.abc import Collection, Iterator
from dataclasses import replace

from liveprof.cpython.interpreter import Interpreter
from liveprof.engines import torch_state
from liveprof.linux.demangling import demangled
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import Notice, OpName
from liveprof.protocol.gpu import KernelTiming
from liveprof.protocol.plan import Cuda
from liveprof.protocol.schema import Event

_TOOLKIT_LIBRARY = re.compile(r"/lib(?:cudart|cublas|cublasLt)(?:-\w+)?\.so\.(\d+)")
_CUPTI = re.compile(r"/libcupti(-\w+)?\.so[^/]*$")
_IN_PACKAGES = ("nvidia/cuda_cupti/lib", "nvidia/cu*/lib")
_NEAR_TOOLKIT = (".", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64")
_SYSTEM_FOLDERS = (
    *("/usr/local/cuda*/lib64", "/usr/local/cuda*/extras/CUPTI/lib64"),
    "/usr/lib/x86_64-linux-gnu",
)

_LAUNCH_TIMES = "GPU ops show only their launch time."
_STATES = {
    "off": "Kernels are not being timed yet: it has not started CUDA.",
    "unloadable": "{path} cannot be loaded in it as CUPTI. Name another with --cupti PATH.",
    "held": "Another profiler holds CUPTI, and is left alone.",
    "failed": "CUPTI fails with error {error}. Another can only be tried after a restart.",
}
_LINGERING = (
    "It uses CUDA graphs, which before CUDA 12.6 crash if CUPTI is taken out. So that stays in, "
    "switched off, and may slow launches until the process ends."
)


class CudaProbe:
    """`root` is where we see the target's files."""

    def __init__(self, root: str, cupti: str | None, *, is_timing_wanted: bool) -> None:
        self._root = root
        self._given = cupti
        self.is_timing_wanted = is_timing_wanted
        self._libraries: Collection[str] = ()
        self._found: str | None = None
        self._has_searched = False
        self._timing = KernelTiming("off", 0, False)
        self._is_free: bool | None = None  # Of torch.profiler, when the timing was last wanted.

    def look_at(self, paths: Collection[str]) -> None:
        self._has_searched &= paths == self._libraries
        self._libraries = paths

    def _has_loaded(self, prefix: str) -> bool:
        return any(os.path.basename(path).startswith(prefix) for path in self._libraries)

    @property
    def is_loaded(self) -> bool:
        return self._has_loaded("libcuda.so")

    @property
    def is_timing_possible(self) -> bool:
        return self.is_timing_wanted and self.is_loaded

    def plan(self) -> Cuda | None:
        if not self.is_loaded:
            return None
        if self.is_timing_wanted and not self._has_searched:
            # A second copy beside the program's own would not know that the first is in use.
            own = next(filter(_CUPTI.search, self._libraries), None)
            self._found = own or self._given or next(self._installed(), None)
            self._has_searched = True
        self._is_free = self._is_free if self.is_timing_wanted else None
        may_start = self._is_free or not self._has_loaded("libtorch_python")
        return Cuda(self._found or "" if self.is_timing_wanted and may_start else "")

    def learn(self, python: Interpreter) -> None:
        """CUPTI itself cannot always tell that torch.profiler is using it."""
        if self.is_timing_possible and not self._is_free:
            self._is_free = not torch_state.is_profiling(python)

    def read(self, batch: Batch) -> Batch:
        """Notes how the timing goes, and gives kernels the names that people know them by."""
        self._timing = next(iter(batch[KernelTiming]), self._timing)
        if all(name.device == "cpu" for name in batch[OpName]):
            return batch
        names = [name._replace(name=demangled(name.name)) for name in batch[OpName]]
        return replace(batch, tables={**batch.tables, OpName: names})

    def events(self) -> list[Event]:
        notices = {
            "gpu": self._why_launch_times(),
            "cupti": self._timing.will_linger and _LINGERING,
        }
        return [Notice(topic, text) for topic, text in notices.items() if text]

    def _why_launch_times(self) -> str | None:
        if self._has_loaded("libhsa-runtime"):
            return f"{_LAUNCH_TIMES} Kernels and memory on AMD's GPUs are not supported."
        if not self.is_loaded:
            return (
                "No kernels are timed: it has not loaded CUDA." if self.is_timing_wanted else None
            )
        if self._timing.state == "on":
            return None
        if not self.is_timing_wanted:
            return f"{_LAUNCH_TIMES} For more, add --kernels or press K."
        if self._has_searched and not self._found:
            major = self._major_version()
            package = f"nvidia-cuda-cupti{f'-cu{major}' if major in ('11', '12') else ''}"
            return (
                f"{_LAUNCH_TIMES} No libcupti was found for CUDA {major or 'of its version'}. "
                f"Install {package} with pip, or add --cupti PATH."
            )
        state = "held" if self._is_free is False else self._timing.state
        reason = _STATES.get(state, _STATES["failed"])
        return f"{_LAUNCH_TIMES} {reason.format(path=self._found, error=self._timing.error)}"

    def _major_version(self) -> str | None:
        return next(
            (found[1] for p in self._libraries if (found := _TOOLKIT_LIBRARY.search(p))), None
        )

    def _installed(self) -> Iterator[str]:
        """Those of its CUDA's major version, its own packages' first: torch may be imported yet."""
        major = self._major_version()
        toolkits = {
            os.path.dirname(path) for path in self._libraries if _TOOLKIT_LIBRARY.search(path)
        }
        packages = {m[0] for p in self._libraries if (m := re.match(r".*/\w+-packages(?=/)", p))}
        folders = [
            *(
                f"{glob.escape(each)}/{inner}"
                for each in sorted(packages)
                for inner in _IN_PACKAGES
            ),
            *(f"{glob.escape(each)}/{near}" for each in sorted(toolkits) for near in _NEAR_TOOLKIT),
            *(f"{glob.escape(sysconfig.get_path('purelib'))}/{inner}" for inner in _IN_PACKAGES),
            *_SYSTEM_FOLDERS,
        ]
        for folder in folders if major else ():
            found = glob.glob(f"{self._root}{folder}/libcupti.so.{major}*")
            yield from (os.path.normpath(path.removeprefix(self._root)) for path in sorted(found))
