"""Finds, in the target's memory, the parts of its C library that the injector uses."""

import contextlib
import re
from dataclasses import dataclass

from liveprof.attach import arch
from liveprof.attach.refusal import RefusedError
from liveprof.linux import elf
from liveprof.linux.maps import Mapping, MemoryMap
from liveprof.linux.memory import Memory

_GLIBC_PART = re.compile(r"lib(pthread|dl|c)(\.so\.\d+|-2\.\d+(\.\d+)?\.so)")
_LOADER = re.compile(r"ld-(linux|2\.)")
# Before glibc 2.34, libpthread's versions of a function are the real ones.
_SEARCH_ORDER = ("pthread", "dl", "c")
_STACK_SIZE = 2 << 20
_RTLD_NOW, _RTLD_DLOPEN = 0x2, 0x80000000


def glibc_parts(memory_map: MemoryMap) -> dict[str, Mapping]:
    matches = ((_GLIBC_PART.fullmatch(m.file_name), m) for m in memory_map.libraries().values())
    return {match[1]: mapping for match, mapping in matches if match}


@dataclass(frozen=True)
class Libc:
    mmap: int
    syscall: int
    errno_location: int
    pthread_create: int
    pthread_attr_init: int
    pthread_attr_setstacksize: int
    pthread_self: int
    pthread_detach: int
    dlopen: int
    dlsym: int
    dlerror: int  # Zero without libdl.
    dlopen_flags: int
    exit: elf.Symbol
    stack_size: int  # For a thread of ours, with room for the program's thread-local storage.
    sigreturn: int
    sigreturn_code: bytes
    # The files whose code may be holding a lock that pthread_create needs.
    locking_code: frozenset[str]
    allocators: frozenset[str]  # Those of these files that replace glibc's malloc.

    def is_still_loaded(self, memory: Memory) -> bool:
        """False after an exec, when using any of these addresses would kill the target."""
        try:
            return memory.read(self.sigreturn, len(self.sigreturn_code)) == self.sigreturn_code
        except OSError:
            return False


def find(memory: Memory, memory_map: MemoryMap) -> Libc:
    parts = glibc_parts(memory_map)
    images = [elf.Image(memory.read, parts[name].start) for name in _SEARCH_ORDER if name in parts]

    def optional(name: str) -> int:
        return next((found.address for image in images if (found := image.symbol(name))), 0)

    def required(name: str) -> int:
        if address := optional(name):
            return address
        raise RefusedError(f"Its C library has no `{name}`, which liveprof needs to get in.")

    has_libdl = bool(optional("dlopen"))
    sigreturn, sigreturn_code = _find_sigreturn(memory, memory_map, parts["c"].path)
    glibc = {mapping.path for mapping in parts.values()}
    loaders = {mapping.path for mapping in memory_map if _LOADER.match(mapping.file_name)}
    libraries = _images(memory, memory_map)
    allocators = _definers_of("calloc", libraries) - glibc - loaders
    return Libc(
        mmap=required("mmap"),
        syscall=required("syscall"),
        errno_location=required("__errno_location"),
        pthread_create=required("pthread_create"),
        pthread_attr_init=required("pthread_attr_init"),
        pthread_attr_setstacksize=required("pthread_attr_setstacksize"),
        pthread_self=required("pthread_self"),
        pthread_detach=required("pthread_detach"),
        dlopen=required("dlopen" if has_libdl else "__libc_dlopen_mode"),
        dlsym=required("dlsym" if has_libdl else "__libc_dlsym"),
        dlerror=optional("dlerror"),
        dlopen_flags=_RTLD_NOW if has_libdl else _RTLD_NOW | _RTLD_DLOPEN,
        exit=images[-1].symbol("exit") or elf.Symbol(0, 0),
        stack_size=_STACK_SIZE + _thread_local_size(libraries),
        sigreturn=sigreturn,
        sigreturn_code=sigreturn_code,
        locking_code=frozenset({*glibc, *loaders, *allocators, "[vdso]"}),
        allocators=frozenset(allocators),
    )


def _find_sigreturn(memory: Memory, memory_map: MemoryMap, libc_path: str) -> tuple[int, bytes]:
    """libc or the kernel has these two instructions for signal handlers, under no public name."""
    for mapping in memory_map:
        if mapping.path in (libc_path, "[vdso]") and mapping.is_executable:
            text = memory.read(mapping.start, mapping.end - mapping.start)
            for code in arch.SIGRETURN_CODES:
                if (offset := text.find(code)) >= 0:
                    return mapping.start + offset, code
    raise RefusedError("Its C library is not one that liveprof knows how to enter.")


def _images(memory: Memory, memory_map: MemoryMap) -> dict[str, elf.Image]:
    images = {}
    for path, mapping in memory_map.libraries().items():
        with contextlib.suppress(elf.ElfError, OSError):  # Not a library, or unloaded just now.
            images[path] = elf.Image(memory.read, mapping.start)
    return images


def _thread_local_size(libraries: dict[str, elf.Image]) -> int:
    return sum(len(each) for image in libraries.values() for each in image.ranges(elf.PT_TLS))


def _definers_of(symbol: str, libraries: dict[str, elf.Image]) -> set[str]:
    """Goes by exports, since an allocator can have any name or be part of the program."""
    definers = set()
    for path, image in libraries.items():
        with contextlib.suppress(elf.ElfError, OSError):
            if image.symbol(symbol):
                definers.add(path)
    return definers
