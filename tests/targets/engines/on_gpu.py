"""Works on doubles of CUDA. Its arguments are their folder, an engine, and libraries to load."""

import ctypes
import os
import sys
import threading
from ctypes import c_long

from commands import serve

folder, engine, *more = sys.argv[1:]
cuda = ctypes.CDLL(f"{folder}/libcuda.so.1")
if engine == "torch":
    import torch

    allocator = ctypes.CDLL(f"{folder}/libc10_cuda.so")
elif engine == "ctranslate2":
    translate = ctypes.CDLL(f"{folder}/libctranslate2.so.4.9.0").toy_translate
loaded = [ctypes.CDLL(path) for path in more]
use = cuda.toy_use
ADD = "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEEEEviT0_"


def launch(function, kernel, device, start, end):
    times = c_long(1000 * start), c_long(1000 * end)
    cuda.toy_launch(function.encode(), kernel and kernel.encode(), device, *times)


def step():
    """Times are in µs. Streams overlap, and their records come out of order."""
    with torch.profiler.record_function("model"):
        launch("cudaMemcpy", None, 0, 100, 110)
        with torch.profiler.record_function("layer"):
            launch("cudaLaunchKernel", "gemm", 0, 150, 200)
            launch("cudaLaunchKernel", ADD, 0, 140, 160)
            launch("cudaMemset", None, 0, 120, 125)
    launch("cudaMemcpyPeer", None, 1, 100, 130)


def replay_graph():
    with torch.profiler.record_function("replay"):
        launch("cudaGraphLaunch", "node", 0, 300, 310)


def flood(count):
    loaded[0].toy_flood(c_long(count))


def cupti_state():
    """After one more call of CUDA's."""
    launch("cudaStreamSynchronize", None, 0, 0, 0)
    return [
        ctypes.c_int.in_dll(loaded[0], f"toy_{n}").value for n in ("subscriptions", "finalizations")
    ]


def report(address, change, device):
    allocator.toy_report(c_long(address << 20), c_long(change), device)  # the report


def run_out():
    with torch.profiler.record_function("cache"):
        for address in (1, 2, 3):
            report(address, 4 << 20, 1)
    with torch.profiler.record_function("attention"):
        report(4, 1 << 20, 1)
        report(5, 9 << 20, 0)
        allocator.toy_run_out(c_long(1 << 30), 1)
    for address in (1, 2):
        report(address, -4 << 20, 1)
    report(99, -512, 1)


def keep_dispatching():
    def dispatch():
        one = torch.ones(1)
        while True:
            one.sin()

    threading.Thread(target=dispatch, daemon=True).start()


def take_over():
    loaded[1].toy_profile()


def start_torchs_profiler():
    loaded.append(torch.profiler.profile().__enter__())


def fork():
    if not (child := os.fork()):
        launch("cudaLaunchKernel", "gemm", 0, 1, 2)
        sys.exit()
    return os.waitpid(child, 0)[1]


serve(globals())
