"""Times the smallest op that allocates."""

import ctypes
import time

import torch
from commands import serve

torch.set_num_threads(1)
# Or liveprof would spend its first seconds searching every library for one.
model = torch.nn.Linear(1, 1)


def time_adds(count):
    one, add = torch.ones(1), torch.add
    start = time.thread_time_ns()
    for _ in range(count - 1):
        add(one, one)
    return (time.thread_time_ns() - start) / (count - 1)


def set_empty_callback(library, is_on):
    ctypes.CDLL(library).set_empty_callback(is_on)


serve(globals())
