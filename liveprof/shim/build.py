"""Compiles the shim and the heap walker: `python -m liveprof.shim.build`.

The compiler is that of the `ziglang` wheel. The build hook loads this file before the package
is installed, so it imports none of it.
"""

import hashlib
import platform
import subprocess
import sys
from pathlib import Path

SOURCE_FOLDER = Path(__file__).with_name("src")
OUTPUT = Path(__file__).with_name("libliveprof.so")
WALKER_SOURCE_FOLDER = Path(__file__).parents[1] / "walker" / "src"
WALKER_OUTPUT = WALKER_SOURCE_FOLDER.with_name("libwalker.so")
ARCH = platform.machine()
_PORTS_FOLDER = SOURCE_FOLDER / "arch"

_LANGUAGE_FLAGS = ("-std=gnu11", "-D_GNU_SOURCE", "-fno-strict-aliasing")
_WARNING_FLAGS = ("-Wall", "-Wextra", "-Wshadow", "-Wmissing-prototypes", "-Werror")
_LIBRARY_FLAGS = ("-O2", "-flto", "-s", "-shared", "-fPIC", "-fvisibility=hidden")
_SHIM_FLAGS = (
    # The engine's exceptions pass through our hooks.
    "-fasynchronous-unwind-tables",
    # A thread may be inside a hook at any time, so the library must never be unloaded.
    "-Wl,-z,nodelete",
    # A hook must never wait in the lazy binder.
    "-Wl,-z,now",
    # Another build in the same process exports the same names, and must not be called by mistake.
    "-Wl,-Bsymbolic",
)


def compiler(arch: str = ARCH) -> tuple[str, ...]:
    """The shim runs in other people's containers, so it must not need this machine's glibc."""
    return sys.executable, "-m", "ziglang", "cc", "-target", f"{arch}-linux-gnu.2.17"


def wheel_tag(arch: str) -> str:
    return f"py3-none-manylinux_2_17_{arch}"


def ports() -> list[str]:
    return sorted(each.name for each in _PORTS_FOLDER.iterdir() if each.is_dir())


def is_supported_platform() -> bool:
    return sys.platform == "linux" and ARCH in ports() and sys.maxsize > 2**32


def sources(arch: str = ARCH) -> list[Path]:
    """The files to compile: the portable ones, and those of one port."""
    other_ports = {_PORTS_FOLDER / each for each in ports() if each != arch}
    return sorted(each for each in SOURCE_FOLDER.rglob("*.[cS]") if each.parent not in other_ports)


def build_id() -> str:
    """A hash of all that goes into the library. A viewer only speaks to a shim that has its own.

    The package's version is part of it, because a shim keeps the first offsets that it is sent.
    """
    shim = SOURCE_FOLDER.parent
    code = (each for each in shim.rglob("*") if each.suffix in (".c", ".h", ".S", ".inc"))
    digest = hashlib.sha256()
    for path in (*sorted(code), shim / "build.py", shim.with_name("version.py")):
        digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


def source_flags(arch: str = ARCH) -> list[str]:
    """What any compiler needs to read the sources."""
    return [*_LANGUAGE_FLAGS, f"-DARCH={arch}", f"-I{SOURCE_FOLDER}", f'-DBUILD_ID="{build_id()}"']


def compile_shim(arch: str = ARCH, output: Path = OUTPUT) -> None:
    flags = [*source_flags(arch), *_WARNING_FLAGS, *_LIBRARY_FLAGS, *_SHIM_FLAGS]
    inputs = [*map(str, sources(arch)), "-ldl", "-lpthread"]
    subprocess.run([*compiler(arch), *flags, *inputs, "-o", output], check=True)


def compile_walker(arch: str = ARCH, output: Path = WALKER_OUTPUT) -> None:
    flags = [*_LANGUAGE_FLAGS, *_WARNING_FLAGS, *_LIBRARY_FLAGS]
    files = sorted(WALKER_SOURCE_FOLDER.glob("*.c"))
    subprocess.run([*compiler(arch), *flags, *files, "-o", output], check=True)


if __name__ == "__main__":
    compile_shim()
    compile_walker()
