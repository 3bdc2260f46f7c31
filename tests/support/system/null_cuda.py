"""Builds the null runtime of `targets/gpu/null_cuda/` for a Python that has PyTorch's CUDA wheel.

LIVEPROF_TEST_CUDA names that Python. `.ci/run` shows how to make it.
"""

import os
import re
import subprocess
from pathlib import Path

from liveprof.shim import build
from tests.support.system.gpu_doubles import SOURCES

PYTHON = os.environ.get("LIVEPROF_TEST_CUDA")

_OF_CUDA = re.compile(r"(\w+)@lib(?:cudart|cublas)|(cu[A-Z]\w+)$")
_OF_CUPTI = re.compile(r"(\w+)@libcupti()")


def _stubs(packages, pattern, sources):
    """Each function that PyTorch imports and that the sources lack reports success."""
    libraries = packages.glob("torch/lib/*.so")
    imports = subprocess.check_output(["nm", "-Duj", *libraries], text=True).splitlines()
    names = {found[1] or found[2] for each in imports if (found := pattern.match(each))}
    written = set(re.findall(r"(\w+)[()]", "".join(each.read_text() for each in sources)))
    return "".join(f"int {name}(void) {{ return 0; }}\n" for name in sorted(names - written))


def _library(path, sources, stubs, *flags):
    """The loader only takes it for NVIDIA's library if it has that one's version."""
    path.with_suffix(".c").write_text(stubs)
    exported = "global: cupti*;" if "cupti" in path.name else ""
    path.with_suffix(".map").write_text(f"{path.name} {{ {exported} }};")
    linking = f"-Wl,-soname,{path.name},--version-script,{path.with_suffix('.map')}"
    common = ["-shared", "-fPIC", "-O1", "-D_GNU_SOURCE", "-Wall", "-Werror", linking]
    subprocess.run(
        ["gcc", *common, *sources, path.with_suffix(".c"), *flags, "-o", path], check=True
    )


def build_runtime(folder):
    """Returns a script that runs PYTHON on it. That needs the environment of a `Driver`."""
    (packages,) = Path(PYTHON).parents[1].glob("lib/python*/site-packages")
    flags = [f"-isystem{packages}/nvidia/cu13/include", f"-I{build.SOURCE_FOLDER}"]
    names = ("libcuda.so.1", "libcudart.so.13", "libcupti.so.13")
    # PyTorch loads these by their paths too, from the first such folder in `sys.path`.
    (libraries := folder / "nvidia" / "cu13" / "lib").mkdir(parents=True)
    cuda, placeholder, cupti = (libraries / name for name in names)
    sources = [SOURCES / "cuda.c", *SOURCES.glob("null_cuda/*.c")]
    _library(cuda, sources, _stubs(packages, _OF_CUDA, sources), *flags)
    _library(placeholder, [], "")
    sources = [SOURCES / "cupti.c"]
    _library(cupti, sources, _stubs(packages, _OF_CUPTI, sources), *flags, cuda)
    path = f"${{PYTHONPATH:+$PYTHONPATH:}}'{folder}'"
    settings = f"LD_PRELOAD='{cuda} {placeholder} {cupti}' PYTHONPATH={path}"
    script = folder / "python"
    script.write_text(f'#!/bin/sh\n{settings} CUDA_VISIBLE_DEVICES=3,2 exec {PYTHON} "$@"\n')
    script.chmod(0o755)
    return script
