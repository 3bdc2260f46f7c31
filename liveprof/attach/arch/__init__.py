"""All that the injector needs to know about a processor. Each port is a package here.

A port is named as `platform.machine()` names its processor, and provides the names below.
"""

import importlib
import os
import pkgutil
from typing import TYPE_CHECKING

_PORTS = sorted((each.name for each in pkgutil.iter_modules(__path__) if each.ispkg), reverse=True)
PLATFORMS = "Linux " + " and ".join(name.replace("_", "-") for name in _PORTS)

if TYPE_CHECKING:
    from liveprof.attach.arch import x86_64 as _port
else:
    # A machine with no port has no shim either, so nothing is injected there. It takes any port,
    # so that the modules which read a process from outside can still be imported.
    _machine = os.uname().machine
    _port = importlib.import_module(f".{_machine if _machine in _PORTS else _PORTS[0]}", __name__)

DESCRIPTION = _port.DESCRIPTION  # As in "a 64-bit x86 program".
ELF_MACHINE = _port.ELF_MACHINE  # `e_machine` in an ELF header.
AUDIT_ARCH = _port.AUDIT_ARCH  # `arch` in the data that a seccomp filter sees.
has_shadow_stack = _port.has_shadow_stack

# Notes, just before a stop, what the registers will no longer tell of a thread's system call.
sight = _port.sight
CAN_MEND_UNSEEN_CALLS = _port.CAN_MEND_UNSEEN_CALLS  # Such as one that begins after that.

Registers = _port.Registers
read_vector_state = _port.read_vector_state
write_vector_state = _port.write_vector_state
unusual_state = _port.unusual_state  # Names any state of a thread that could not be put back.

# A system call that a port lacks has a number of its own below -1, as in libseccomp.
Syscall = _port.Syscall
NEEDED_BY_THE_SHIM = _port.NEEDED_BY_THE_SHIM

SIGRETURN_CODES = _port.SIGRETURN_CODES
build_signal_frame = _port.build_signal_frame
continuation_code = _port.continuation_code
