"""Looks at the shim from outside, and talks to it without the monitor."""

import contextlib
import os
import subprocess

from liveprof.attach.connect import entry
from liveprof.linux import proc
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory
from liveprof.linux.process import ProcessHandle


@contextlib.contextmanager
def subscribed(pid, on_batch=lambda batch: None):
    subscription = entry.subscribe(ProcessHandle.find(pid), 0, on_batch)
    try:
        yield subscription
    finally:
        subscription.close()


def shim_files(pid):
    return [link for link in proc.descriptors(pid).values() if "liveprof" in link]


def has_server_files(pid):
    """The descriptor of the library itself stays for good, and does not count."""
    return any("liveprof-shim" not in link for link in shim_files(pid))


def pointers_to_the_shim(pid, library):
    """How many words of a library's data lead into the shim's code."""
    mappings = list(MemoryMap.of(pid))
    (code,) = (each for each in mappings if "liveprof-shim" in each.path and each.is_executable)
    data = [each for each in mappings if each.file_name == library and "w" in each.permissions]
    with Memory(pid) as memory:
        content = b"".join(memory.read(each.start, each.end - each.start) for each in data)
    return sum(code.start <= word < code.end for word in memoryview(content).cast("Q"))


def has_op_hooks(pid):
    return bool(pointers_to_the_shim(pid, "libtorch_python.so"))


def is_root_with(*command):
    """Whether this machine lets us do a privileged thing."""
    try:
        return os.geteuid() == 0 and not subprocess.run(command, capture_output=True).returncode
    except FileNotFoundError:
        return False
