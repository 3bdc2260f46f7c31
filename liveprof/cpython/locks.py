"""The GIL and the garbage collector: what keeps a Python thread from running."""

import struct

from liveprof.cpython.interpreter import Interpreter

_NOT_SET = bytes(4)


class Locks:
    """Its methods raise OSError once the process has gone."""

    def __init__(self, python: Interpreter) -> None:
        layout, gil = python.layout, python.address_of_gil()
        self._read = python.read
        self._holder = gil + layout.gil_holder
        self._holder_and_flag = struct.Struct(f"Q{layout.gil_locked - layout.gil_holder - 8}xi")
        self._collecting = python.address_of_collecting_flag()
        # A thread waits for the GIL if it sleeps on a futex at one of these addresses.
        self.gil_addresses = range(gil, gil + layout.gil_size)

    def gil_holder(self) -> int:
        """The address of its thread state, or 0."""
        content = self._read(self._holder, self._holder_and_flag.size)
        holder, is_locked = self._holder_and_flag.unpack(content)
        return holder if is_locked > 0 else 0

    def is_collecting(self) -> bool:
        return self._read(self._collecting, len(_NOT_SET)) != _NOT_SET
