"""Finds a libcupti that fits the CUDA version of a target."""

import glob
import os
import re
import sysconfig
from collections.abc import Collection, Iterator

_TOOLKIT_LIBRARY = re.compile(r"/lib(?:cudart|cublas|cublasLt)(?:-\w+)?\.so\.(\d+)")
_CUPTI = re.compile(r"/libcupti(-\w+)?\.so[^/]*$")
_IN_PACKAGES = ("nvidia/cuda_cupti/lib", "nvidia/cu*/lib")
_NEAR_TOOLKIT = (".", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64")
_SYSTEM_FOLDERS = (
    *("/usr/local/cuda*/lib64", "/usr/local/cuda*/extras/CUPTI/lib64"),
    "/usr/lib/*-linux-gnu",
)


def find_cupti(root: str, libraries: Collection[str], given: str | None) -> str | None:
    """`root` is where liveprof sees the target's files. All other paths are the target's view."""
    # A loaded copy comes first, because a second one would not know that the first is in use.
    loaded = next(filter(_CUPTI.search, libraries), None)
    return loaded or given or next(_installed(root, libraries), None)


def cuda_major_version(libraries: Collection[str]) -> str | None:
    return next((found[1] for path in libraries if (found := _TOOLKIT_LIBRARY.search(path))), None)


def _installed(root: str, libraries: Collection[str]) -> Iterator[str]:
    """The target's own packages come first, since a later import of torch would load that copy."""
    major = cuda_major_version(libraries)
    toolkits = {os.path.dirname(path) for path in libraries if _TOOLKIT_LIBRARY.search(path)}
    packages = {m[0] for path in libraries if (m := re.match(r".*/\w+-packages(?=/)", path))}
    folders = [
        *(f"{glob.escape(each)}/{inner}" for each in sorted(packages) for inner in _IN_PACKAGES),
        *(f"{glob.escape(each)}/{near}" for each in sorted(toolkits) for near in _NEAR_TOOLKIT),
        *(f"{glob.escape(sysconfig.get_path('purelib'))}/{inner}" for inner in _IN_PACKAGES),
        *_SYSTEM_FOLDERS,
    ]
    for folder in folders if major else ():
        found = glob.glob(f"{root}{folder}/libcupti.so.{major}*")
        newest_first = sorted(found, key=lambda path: _numbers_in(os.path.realpath(path)))[::-1]
        yield from (os.path.normpath(path.removeprefix(root)) for path in newest_first)


def _numbers_in(path: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", path)))
