"""Two asyncio tasks push and pop NVTX ranges through a native library: `LIBRARY`."""

import asyncio
import ctypes
import sys
from time import perf_counter_ns

from commands import serve

nvtx = ctypes.CDLL(sys.argv[1])


def overlap():
    """Returns the time of each range, by clocks just inside it and just outside."""
    durations = {}

    async def job(name, seconds):
        before = perf_counter_ns()
        nvtx.push(name.encode())
        start = perf_counter_ns()
        await asyncio.sleep(seconds)
        end = perf_counter_ns()
        nvtx.pop()
        durations[name] = (end - start, perf_counter_ns() - before)

    async def main():
        await asyncio.gather(job("short", 0.01), job("long", 0.1))

    asyncio.run(main())
    return durations


serve(globals())
