"""GPUs for the made-up process of `scene.py`, and a made-up trace of kernels."""

import json

from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events import gpu
from tests.support.made_up.scene import CLONE, LINEAR, MIB, START, TICK
from tests.support.system.gpu_doubles import uuid_of

GIB = 1 << 30
KERNELS = {
    "aten::addmm": ("sm90_xmma_gemm_f32f32_tn_n_tilesize128x128x32", 410),
    "aten::gelu": (
        "void at::native::vectorized_elementwise_kernel<4, at::native::GeluCUDAKernelImpl("
        "at::TensorIteratorBase&)::{lambda(float)#1}>(int, float)",
        60,
    ),
    "aten::copy_": ("Memcpy HtoD (Pageable -> Device)", 120),
}


def state(index, tick, **fields):
    return gpu.GpuState(
        uuid_of(index),
        str(index),
        "NVIDIA H100 80GB HBM3",
        utilization=min(0.15 * index + tick % 6 / 50, 1),
        memory_used=9 * index * GIB,
        memory_total=80 * GIB,
        watts=100.0 + 80 * index,
        watts_limit=700.0,
        temperature=40 + 6 * index,
        sm_clock=1200 if index == 7 else 1980,
        max_sm_clock=1980,
        throttles=("heat",) if index == 7 else (),
    )._replace(**fields)


def batches(ticks=40, **fields):
    """The process uses GPU 3, whose readings have these fields."""
    users = [
        gpu.GpuUser(uuid_of(3), 4182, True, "python (serve)", 20 * GIB, 0.4),
        gpu.GpuUser(uuid_of(7), 977, True, "python (train)", 62 * GIB, 0.98),
    ]
    for tick in range(2, ticks + 1, 2):
        states = [state(index, tick, **(fields if index == 3 else {})) for index in range(8)]
        yield Batch.of(0, START + tick * TICK, [e.ProcessTimes(0, 0), *states, *users])
    holders = ((CLONE, 1, 40, 18 * GIB), (LINEAR, 2, 3, 30 * MIB))
    inside = [
        e.Tick(0, 0, 0),
        gpu.CudaDevice("cuda:0", uuid_of(3)[4:].replace("-", "")),
        e.MemoryLevel("cuda:0", 18 * GIB, 19 * GIB),
        gpu.MemoryPool("cuda:0", 19 * GIB, 20 * GIB),
        gpu.OutOfMemory("cuda:0", 60 * GIB, 19 * GIB, 20 * GIB, LINEAR, 2, holders),
    ]
    yield Batch.of(0, START + ticks * TICK - 1, inside)


def kineto_trace():
    events = []
    for index, (op, (kernel, length)) in enumerate([*KERNELS.items()] * 20, 1):
        host, launch = {"ph": "X", "pid": 7, "tid": 7}, {"correlation": index, "device": 0}
        on_gpu = {"ph": "X", "pid": 0, "tid": 7, "ts": 500 * index + 30, "dur": length}
        events += [
            {**host, "cat": "cpu_op", "name": op, "ts": 500 * index, "dur": 20},
            {
                **host,
                "cat": "cuda_runtime",
                "name": "launch",
                "ts": 500 * index + 5,
                "dur": 8,
                "args": launch,
            },
            {
                **on_gpu,
                "cat": "gpu_memcpy" if "Mem" in kernel else "kernel",
                "name": kernel,
                "args": launch,
            },
        ]
    return json.dumps({"traceEvents": events})
