"""Makes, keeps and frees tensors on demand."""

import ctypes
import queue
import threading

import torch
from commands import serve

torch.set_num_threads(1)
ONE = torch.ones(1)
SQUARE = torch.ones(128, 96, dtype=torch.float64)
kept = []


def add(count):
    for _ in range(count):
        torch.add(ONE, ONE)


def pile_up(count):
    for _ in range(count):
        kept.append(SQUARE.clone())  # the pile


def pile_up_small(count, adds_between):
    for _ in range(100_000):  # The first calls of an op are all looked at.
        ONE.neg()
    for _ in range(count):
        kept.append(ONE.neg())
        add(adds_between)


def keep_many(count):
    kept.extend(torch.empty(1) for _ in range(count))


def keep(shape, dtype):
    kept.append(torch.zeros(shape, dtype=getattr(torch, dtype)))  # any tensor


def keep_through_module():
    with torch.no_grad():
        kept.append(torch.nn.ReLU()(SQUARE))  # through a module


def keep_from(file_name):
    exec(compile("\nkept.append(SQUARE.clone())", file_name, "exec"), globals())


def release():
    kept.clear()


def spike(size):
    torch.empty(size, dtype=torch.uint8)


def hand_over(count, pairs):
    """Each tensor is made in one thread and freed in another, which soon reuses its address."""

    def make(channel):
        for index in range(count):
            channel.put(torch.empty(1 + index % 7, 16))
        channel.put(None)

    def free(channel):
        while channel.get() is not None:
            torch.empty(16)

    channels = [queue.Queue(maxsize=64) for _ in range(pairs)]
    threads = [threading.Thread(target=f, args=(c,)) for c in channels for f in (make, free)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def run_out_of_memory():
    try:
        torch.empty(1 << 60, dtype=torch.uint8)
    except RuntimeError as error:
        return str(error)
    return None


def unusual_tensors():
    """Kinds whose fields are not those of a plain tensor. Returns a checksum."""
    sparse = torch.eye(4).to_sparse()
    nested = torch.nested.as_nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged)
    results = [
        (sparse + sparse).to_dense().sum(),
        (nested * 2).values().sum(),
        torch.ones(2, 1, 2, 1, 2, 1, 2, 1).mul(2).sum(),
        torch.ones([1] * 20).sum(),
        torch.ones(4, 4).to_mkldnn().relu().to_dense().sum(),
        torch.empty(1 << 40, 1 << 20, device="meta").t().dim(),
        torch.empty(0).sum(),
    ]
    return sum(map(float, results))


def start_shim(path):
    ctypes.CDLL(path).liveprof_start()


serve(globals())
