"""Names a native library that takes the process's time and that no engine accounts for."""

import contextlib
import os
import re
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from liveprof.engines import ADAPTERS, ggml, probe_advice
from liveprof.engines.exports import ExportsAdapter
from liveprof.engines.library import Library
from liveprof.linux import elf_file, perf, proc
from liveprof.linux.elf import ElfError
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory
from liveprof.log import LOG
from liveprof.protocol.clock import SECOND

DELAY_SECONDS, SAMPLING_SECONDS, INTERVAL_SECONDS = 1.0, 2.0, 15.0
MAX_THREADS = 16
LEAST_CORES, LEAST_SHARE = 0.2, 0.5  # The share is of the samples.

# Python, the system's libraries, and those whose threads only spin or launch.
_FAMILIAR = re.compile(
    r"/lib-dynload/|/(lib)?python[\d.]*\w*(\.so[^/]*)?$|/lib(torch|c10|cuda|nvidia|nccl)[^/]*$"
    r"|/(ld-|lib(c|m|pthread|stdc\+\+|gcc_s|[gi]?omp\d*)[.-]|(memfd:|lib)liveprof)[^/]*$"
)
# Engines do their arithmetic in these. NumPy's wheel has its own copy, which no engine uses.
_ARITHMETIC = re.compile(r"(?!.*(num|sci)py).*/lib[^/]*(mkl|blas|blis|dnnl|ggml|mindspore)[^/]*$")
_STATIC_GGML = "{} has ggml linked into it statically, so its ops and tokens cannot be shown. {}"


class UnknownCode:
    """Only one thread may call `refresh` and `close`."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._samples: list[perf.AddressSamples] = []
        self._began = 0.0
        self._due = time.monotonic() + DELAY_SECONDS
        self._program: str | None = None
        self._has_static_ggml = False
        self._hot: tuple[str, str] | None = None  # A library's path, and what to say of it.

    def notice(self, probes: Sequence[ExportsAdapter], engines: Collection[str]) -> str | None:
        if self._has_static_ggml and ggml.GgmlAdapter.name not in engines:
            return _STATIC_GGML.format("The program", ggml.HOW_TO_BUILD)
        path, text = self._hot or ("", None)
        is_timed = any(each.is_for(os.path.basename(path)) for each in probes)
        return None if is_timed or (engines and _ARITHMETIC.match(path)) else text

    def refresh(self, libraries: Mapping[str, int]) -> None:
        if time.monotonic() < self._due:
            return
        is_sampling = bool(self._samples)
        try:
            self._check_program()
            if is_sampling:
                self._judge(self.close(), time.monotonic() - self._began, libraries)
            else:
                self._begin()
        except (OSError, ElfError) as error:
            LOG.debug("native code is not sampled: %s", error)
        self._due = time.monotonic() + (SAMPLING_SECONDS if self._samples else INTERVAL_SECONDS)

    def close(self) -> list[int]:
        """Returns the addresses that were sampled."""
        samples, self._samples = self._samples, []
        return [address for each in samples for address in each.close()]

    def _check_program(self) -> None:
        if self._program is None:
            file = proc.path(self._pid, "exe")
            self._program = os.readlink(file)
            is_python = _FAMILIAR.search(self._program)
            self._has_static_ggml = not is_python and elf_file.contains(file, ggml.STATIC_MARK)

    def _begin(self) -> None:
        for tid in sorted(proc.tids(self._pid), key=self._is_asleep)[:MAX_THREADS]:
            with contextlib.suppress(ProcessLookupError):
                self._samples.append(perf.AddressSamples(tid))
        self._began = time.monotonic()

    def _is_asleep(self, tid: int) -> bool:
        try:
            return proc.stat(self._pid, tid).state != "R"
        except OSError:
            return True

    def _judge(self, addresses: list[int], seconds: float, libraries: Mapping[str, int]) -> None:
        least = max(LEAST_CORES * seconds * SECOND / perf.PERIOD, LEAST_SHARE * len(addresses))
        if len(addresses) < least:
            return
        mappings = MemoryMap.of(self._pid)
        paths = Counter(each.path for each in map(mappings.at, addresses) if each)
        for path, count in paths.most_common(1):
            is_new = path in libraries and not (self._hot and self._hot[0] == path)
            is_known = _FAMILIAR.search(path) or any(a.library.search(path) for a in ADAPTERS)
            if count >= least and is_new and not is_known and path != self._program:
                self._hot = path, self._about(path, libraries)

    def _about(self, path: str, libraries: Mapping[str, int]) -> str:
        name, root = os.path.basename(path), proc.path(self._pid, "root")
        with contextlib.suppress(OSError):
            if elf_file.contains(root + path, ggml.STATIC_MARK):
                return _STATIC_GGML.format(name, ggml.HOW_TO_BUILD)
        text = f"Most of its CPU time is in {name}, which liveprof does not know."
        with contextlib.suppress(OSError, ElfError), Memory(self._pid) as memory:

            def read(start: int, address: int, size: int) -> bytes:
                """A block may reach past either end of the library."""
                before = max(start - address, 0)
                content = os.pread(memory.fileno(), size - before, address + before)
                return (bytes(before) + content).ljust(size, b"\0")

            loaded = {each: Library(each, start, read) for each, start in libraries.items()}
            return f"{text} {probe_advice.advice_for(loaded[path], list(loaded.values()))}"
        return f"{text} {probe_advice.to_try(name, '*')}"
