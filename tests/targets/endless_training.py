"""Repeats one short training run in several threads, and counts any that ends differently."""

import collections
import ctypes
import errno
import threading

import torch
from commands import serve

torch.set_num_threads(1)
counts = collections.Counter(runs=0, wrong_results=0, interruptions=0)
must_stop = threading.Event()
DATA, START = torch.randn(64, 128), torch.randn(128, 128) / 16


def train():
    weight = START.clone().requires_grad_()
    for _ in range(10):
        (gradient,) = torch.autograd.grad((DATA @ weight).tanh().square().mean(), weight)
        weight.data -= gradient
    return weight.detach()


def keep_training(expected):
    while not must_stop.wait(0.001):
        counts.update(runs=1, wrong_results=not torch.equal(train(), expected))


def keep_waiting():
    """In C, since Python itself would hide an EINTR by trying again."""
    libc = ctypes.CDLL(None, use_errno=True)
    poller, event = libc.epoll_create1(0), ctypes.create_string_buffer(16)
    while not must_stop.is_set():
        if libc.epoll_wait(poller, event, 1, 50) < 0 and ctypes.get_errno() == errno.EINTR:
            counts.update(interruptions=1)


threads = [threading.Thread(target=keep_training, args=(train(),)) for _ in range(3)]
threads.append(threading.Thread(target=keep_waiting))


def start():
    for thread in threads:
        thread.start()
    return [thread.native_id for thread in threads]


def stop():
    must_stop.set()
    for thread in threads:
        thread.join()
    return counts


serve(globals())
