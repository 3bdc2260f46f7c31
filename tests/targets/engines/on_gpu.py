"""Works on doubles of CUDA. Its arguments are their folder, an engine, and libraries to load."""

import ctypes
import os
import sys
from ctypes import c_long

from commands import serve

folder, engine, *more = sys.argv[1:]
cuda = ctypes.CDLL(f"{folder}/libcuda.so.1")
if engine == "torch":
    import torch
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


def flood(first, count):
    loaded[0].toy_flood(c_long(first), c_long(count))


def cupti_state():
    launch("cudaStreamSynchronize", None, 0, 0, 0)  # CUPTI could only be finalized in a call.
    return [
        ctypes.c_int.in_dll(loaded[0], f"toy_{n}").value for n in ("subscriptions", "finalizations")
    ]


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
