"""Fetches or builds what a guest boots from. Each thing is made once, and kept for later runs."""

import contextlib
import functools
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from tests.lab import debian

CACHE = Path(os.environ.get("LIVEPROF_LAB", Path.home() / ".cache/liveprof-lab"))
REPOSITORY = Path(__file__).parents[2]
DEBIAN_NAMES = {"x86_64": "amd64", "aarch64": "arm64"}

# These are loaded in this order. A kernel may have some of them built in.
_MODULES = (
    *("virtio_ring", "virtio", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci"),
    *("virtio_mmio", "netfs", "fscache", "9pnet", "9pnet_virtio", "9p"),
)
_SYSTEM_PACKAGES = ("python3", "dash", "coreutils", "util-linux", "g++")
_TEST_WHEELS = ("pytest", "pytest-timeout", "pexpect", "pyte")
# Later builds of torch for aarch64 need CUDA's libraries.
_ENGINE_WHEELS = ("torch==2.9.1", "ctranslate2==4.9.4", "onnxruntime==1.32.0", "onnx==1.24.0")
_NEEDED_BY_ENGINES = (
    *("filelock", "fsspec", "jinja2", "networkx", "sympy", "typing-extensions", "setuptools"),
    *("protobuf", "ml_dtypes", "flatbuffers"),
)


def _kept(make):
    """The function fills the folder that it is given. Its callers get that folder."""

    @functools.wraps(make)
    def folder_of(*arguments):
        folder = CACHE / "-".join([make.__name__, *arguments])
        if not (folder / "done").exists():
            print(f"lab: making {folder}", flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            make(folder, *arguments)
            (folder / "done").touch()
        return folder

    return folder_of


@functools.cache
def _archive(architecture):
    return debian.Archive(DEBIAN_NAMES[architecture], CACHE / f"apt-{architecture}")


@contextlib.contextmanager
def _scratch(folder):
    yield folder / "scratch"
    shutil.rmtree(folder / "scratch")


@_kept
def busybox(folder, architecture):
    with _scratch(folder) as scratch:
        _archive(architecture).unpack("busybox-static", scratch)
        next(scratch.glob("**/bin/busybox")).rename(folder / "busybox")


@_kept
def stock_kernel(folder, architecture):
    archive = _archive(architecture)
    package = archive.dependency_of(f"linux-image-{DEBIAN_NAMES[architecture]}")
    with _scratch(folder) as scratch:
        archive.unpack(package, scratch, "*/vmlinuz-*", "*/virtio*.ko*", "*/9p*.ko*", "*/fs/*fs*")
        next(scratch.glob("boot/vmlinuz-*")).rename(folder / "kernel")
        for index, name in enumerate(_MODULES):
            for module in scratch.rglob(f"{name}.ko*"):
                module.rename(folder / f"{index:02}-{module.name}")


@_kept
def large_page_kernel(folder, architecture):
    """Debian has no kernel with 64 KiB pages, so this builds a small one from its source."""
    tools = {name: name for name in ("make", "gcc", "flex", "bison", "bc")}
    debian.require({f"{architecture}-linux-gnu-gcc": f"gcc-{architecture}-linux-gnu", **tools})
    archive = _archive(architecture)
    with _scratch(folder) as scratch:
        archive.unpack(archive.newest(r"^linux-source-[0-9.]+$"), scratch)
        (source,) = scratch.glob("usr/src/linux-source-*.tar.xz")
        subprocess.run(["tar", "-xf", source, "--strip-components=1", "-C", scratch], check=True)
        make = ["make", "-s", f"-j{os.cpu_count()}", f"ARCH={DEBIAN_NAMES[architecture]}"]
        make += [f"CROSS_COMPILE={architecture}-linux-gnu-"]
        settings = f"KCONFIG_ALLCONFIG={Path(__file__).with_name('large_pages.config')}"
        for goal in ([settings, "allnoconfig"], ["Image"]):
            subprocess.run([*make, *goal], cwd=scratch, check=True)
        next(scratch.glob("arch/*/boot/Image")).rename(folder / "kernel")


@_kept
def system(folder, architecture):
    """Debian's `/usr` with Python, for a guest that cannot run this host's programs."""
    _archive(architecture).unpack_with_dependencies(_SYSTEM_PACKAGES, folder)
    if not (library := folder / "usr/lib" / Path(os.__file__).parent.name).exists():
        raise SystemExit("Run the lab with the same version of Python as Debian's own.")
    compile_python(library)


@_kept
def dependencies(folder, architecture):
    needed = (each for each in metadata.requires("liveprof") if ";" not in each)
    install(folder, architecture, *needed, *_TEST_WHEELS)


@_kept
def engines(folder, architecture):
    # pip evaluates markers for this host, and would look for CUDA's packages.
    install(folder, architecture, "--no-deps", *_ENGINE_WHEELS)
    install(folder, architecture, *_NEEDED_BY_ENGINES)


def install(folder, architecture, *requirements):
    platforms = (f"--platform=manylinux_2_{minor}_{architecture}" for minor in (17, 27, 28))
    pip = [sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:", "--no-compile"]
    pip += ["--no-warn-conflicts", "--root-user-action=ignore"]
    pip += [*platforms, f"--platform=manylinux2014_{architecture}", "--target", folder]
    subprocess.run([*pip, *requirements], check=True)
    compile_python(folder)


def compile_python(folder):
    """A guest cannot write to the host's folders, and compiles slowly."""
    command = [sys.executable, "-m", "compileall", "-qq", "-j0", folder]
    subprocess.run(command, check=False)  # Some packages have files for other versions of Python.
