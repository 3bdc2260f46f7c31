"""Compiles the shim with the C compiler in the `ziglang` wheel: `python -m liveprof.shim.build`.

The build hook loads this file before the package is installed, so it imports none of it.
"""

import platform
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

SOURCE_FOLDER = Path(__file__).with_name("src")
OUTPUT = Path(__file__).with_name("libliveprof.so")

# The shim runs in other people's containers, so it must not need this machine's glibc.
COMPILER = (sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-linux-gnu.2.17")
WHEEL_TAG = "py3-none-manylinux_2_17_x86_64"

LANGUAGE_FLAGS = ("-std=gnu11", "-D_GNU_SOURCE", "-fno-strict-aliasing", f"-I{SOURCE_FOLDER}")
WARNING_FLAGS = ("-Wall", "-Wextra", "-Wshadow", "-Wmissing-prototypes", "-Werror")
LIBRARY_FLAGS = (
    *("-O2", "-flto", "-s", "-shared", "-fPIC", "-fvisibility=hidden"),
    # The engine's exceptions pass through our hooks.
    "-fasynchronous-unwind-tables",
    # A thread may be inside a hook at any time, so the library must never be unloaded.
    "-Wl,-z,nodelete",
    # A hook must never wait in the lazy binder.
    "-Wl,-z,now",
)


def is_supported_platform() -> bool:
    return sys.platform == "linux" and platform.machine() == "x86_64" and sys.maxsize > 2**32


def sources() -> list[Path]:
    return sorted([*SOURCE_FOLDER.rglob("*.c"), *SOURCE_FOLDER.rglob("*.S")])


def compile_library(output: Path = OUTPUT, extra_flags: Sequence[str] = ()) -> None:
    flags = [*LANGUAGE_FLAGS, *WARNING_FLAGS, *LIBRARY_FLAGS, *extra_flags]
    subprocess.run([*COMPILER, *flags, *sources(), "-ldl", "-lpthread", "-o", output], check=True)


if __name__ == "__main__":
    compile_library()
