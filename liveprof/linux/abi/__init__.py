"""What reading a process needs to know of its processor, which is that of this machine.

`attach/arch/` has what it takes to stop a thread and steer it.
"""

import platform
from typing import TYPE_CHECKING

if TYPE_CHECKING or platform.machine() != "aarch64":
    from liveprof.linux.abi import x86_64 as _port
else:
    from liveprof.linux.abi import aarch64 as _port

LARGEST_PAGE = _port.LARGEST_PAGE  # Linkers put the parts of a library this far apart.
# The numbers of those system calls.
GET_ROBUST_LIST, PERF_EVENT_OPEN = _port.GET_ROBUST_LIST, _port.PERF_EVENT_OPEN
MEMFD_CREATE = _port.MEMFD_CREATE

# The kinds of relocation that write a symbol's address.
ABSOLUTE, GLOB_DAT, JUMP_SLOT = _port.ABSOLUTE, _port.GLOB_DAT, _port.JUMP_SLOT
# In `st_other`, this marks a function that uses registers which our hooks do not keep.
OTHER_CALLING_CONVENTION = _port.OTHER_CALLING_CONVENTION

# How many arguments come before `this` in a C++ method that returns an object.
RESULT_ARGUMENTS = _port.RESULT_ARGUMENTS
MUTEX_SIZE = _port.MUTEX_SIZE
THREAD_ID_OFFSET = _port.THREAD_ID_OFFSET  # Of the kernel's id in a `pthread_t`, in every glibc.

# Each takes machine code and its address, and yields addresses of global data. They guess, and
# may yield too many.
addresses_taken = _port.addresses_taken
addresses_loaded = _port.addresses_loaded  # Of a pointer.
integers_loaded = _port.integers_loaded  # Of 32 bits.
