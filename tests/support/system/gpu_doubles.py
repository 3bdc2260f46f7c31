"""Builds the doubles of `targets/gpu/` on NVIDIA's real headers."""

import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from liveprof.shim import build

SOURCES = Path(__file__).parents[2] / "targets" / "gpu"
needs_compilers = pytest.mark.skipif(not shutil.which("g++"), reason="the doubles need gcc and g++")
needs_host_pids = pytest.mark.skipif(
    os.readlink("/proc/self/ns/pid") != "pid:[4026531836]", reason="this is in a container"
)


def package(name):
    return Path(next(iter(importlib.util.find_spec(name).submodule_search_locations)))


def uuid_of(index):
    return f"GPU-{index:08x}-abab-abab-abab-abababababab"


def _library(path, source, *flags):
    path.parent.mkdir(exist_ok=True)
    compiler = "g++" if source.endswith("cpp") else "gcc"
    common = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-Wall", "-Werror", f"-Wl,-soname,{path.name}"]
    subprocess.run([compiler, *common, SOURCES / source, *flags, "-o", path], check=True)


def build_drivers(folder):
    """`old/` has the NVML of an older driver."""
    nvml, runtime = (f"-I{package(f'nvidia.{n}')}/include" for n in ("nvml_dev", "cuda_runtime"))
    _library(folder / "libnvidia-ml.so.1", "nvml.c", nvml)
    _library(folder / "old" / "libnvidia-ml.so.1", "nvml.c", nvml, "-DOLD_DRIVER")
    _library(folder / "libcuda.so.1", "cuda.c", runtime)


def build_engines(folder):
    """`toolkit/` is laid out as CUDA's is."""
    cuda = folder / "libcuda.so.1"
    # CUPTI's headers include this one of the compiler's, for attributes that mean nothing here.
    (folder / "crt").mkdir()
    (folder / "crt" / "host_defines.h").write_text(
        "#define __device_builtin__\n#define __align__(n)\n#define __builtin_align__(n)\n"
    )
    headers = [f"-isystem{package(f'nvidia.{n}')}/include" for n in ("cuda_cupti", "cuda_runtime")]
    (folder / "toolkit" / "extras" / "CUPTI").mkdir(parents=True)
    flags = (*headers, f"-I{folder}", f"-I{build.SOURCE_FOLDER}", cuda)
    _library(cupti := folder / "toolkit/extras/CUPTI/lib64/libcupti.so.12", "cupti.c", *flags)
    _library(folder / "kineto" / "libtorch_cpu.so", "kineto.c", cupti)
    _library(folder / "toolkit/lib64/libcublas.so.12", "cuda.c", headers[1])
    _library(folder / "libctranslate2.so.4.9.0", "ctranslate2.cpp", cuda)


class Driver:
    """One test's NVML: `env` leads to it, and files steer it, as `nvml.c` describes."""

    def __init__(self, libraries, folder):
        self.libraries, self._folder = libraries, folder
        self.env = {**os.environ, "LD_LIBRARY_PATH": str(libraries), "NVML_DOUBLE": str(folder)}

    def __setitem__(self, name, content):
        (self._folder / name).write_text(str(content))

    @property
    def clocks(self):
        """Of the GPUs that are not at their default."""
        found = {int(path.stem): path.read_text() for path in self._folder.glob("*.clocks")}
        return {index: int(text) for index, text in found.items() if text not in ("", "0")}
