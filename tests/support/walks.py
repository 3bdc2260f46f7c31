"""Walks a target's heap from inside the test, with no monitor and no pacing."""

from liveprof.cpython.interpreter import Interpreter
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory
from liveprof.protocol.clock import SECOND
from liveprof.walker.walk import HeapWalker

MIB = 1 << 20


def walker_of(pid):
    memory = Memory(pid)
    starts = {path: each.start for path, each in MemoryMap.of(pid).libraries().items()}
    return HeapWalker(pid, memory, Interpreter(memory.read, starts))


def walk(pid, time_limit=60 * SECOND, is_full=False):
    return walker_of(pid).walk(time_limit, is_full=is_full, counts_only_copies=False)


def owners_in(result):
    return {each.owner.path: each.owner for each in result.program.owners}


def bytes_of(result, kind):
    return sum(size for key, size in result.program.found.items() if key[1] == kind)
