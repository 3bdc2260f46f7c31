"""Has the kernel note where a thread is in its machine code, with no pause and no signal."""

import mmap
import os
import struct

from liveprof.linux import abi, syscalls

PERIOD = 10_000_000  # Nanoseconds of the thread's CPU time.

_ATTRIBUTES = struct.Struct("<IIQQQQQ16x")
_SOFTWARE, _CPU_CLOCK, _SAMPLE_ADDRESS = 1, 0, 1
_USER_CODE_ONLY = 1 << 5 | 1 << 6  # Most systems allow no more than this without privileges.
_CLOSE_ON_EXEC = 8
_HEAD = 1024  # The offset in the first page of the number of bytes written.
_RECORD = struct.Struct("<IHHQ")
_SAMPLE = 9


class AddressSamples:
    """It has room for 2.5 seconds of them. Raises OSError where the kernel denies perf events."""

    def __init__(self, tid: int) -> None:
        attributes = _ATTRIBUTES.pack(
            _SOFTWARE, _ATTRIBUTES.size, _CPU_CLOCK, PERIOD, _SAMPLE_ADDRESS, 0, _USER_CODE_ONLY
        )
        file = syscalls.call(abi.PERF_EVENT_OPEN, attributes, tid, -1, -1, _CLOSE_ON_EXEC)
        try:
            self._ring = mmap.mmap(file, 2 * mmap.PAGESIZE)
        finally:
            os.close(file)

    def close(self) -> list[int]:
        """Ends the sampling, and returns the addresses."""
        with self._ring as ring:
            (written,) = struct.unpack_from("<Q", ring, _HEAD)
            records = ring[mmap.PAGESIZE :][:written]
        addresses, offset = [], 0
        while offset + _RECORD.size <= len(records):
            kind, _, size, address = _RECORD.unpack_from(records, offset)
            addresses += [address] * (kind == _SAMPLE)
            offset += size or len(records)
        return addresses
