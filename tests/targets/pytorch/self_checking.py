"""Forks fresh workers. Each trains in several threads, and counts all that is not as it expects."""

import collections
import ctypes
import errno
import json
import os
import signal
import threading
import time

import torch
from commands import serve

torch.set_num_threads(1)
DATA, MODEL = torch.randn(64, 128), torch.nn.Linear(128, 128)
counts = collections.Counter()
must_stop = threading.Event()


def train():
    loss = MODEL(DATA).tanh().square().mean()
    return torch.autograd.grad(loss, MODEL.weight)[0]


class Finalized:
    def __init__(self, number, log):
        self.number, self.log = number, log

    def __del__(self):
        self.log.append((self.number, threading.get_ident()))


def check_results():
    counts["runs"] += 1
    return torch.equal(train(), EXPECTED)


def check_finalizers():
    log = []
    held = {number: Finalized(number, log) for number in range(3)}
    train()
    for number in (2, 0, 1):
        del held[number]
    return log == [(number, threading.get_ident()) for number in (2, 0, 1)]


def check_descriptors():
    """A file is its own while it is open, and its end is seen when it is closed."""
    reader, writer = os.pipe()
    os.write(writer, b"mine")
    train()
    os.close(writer)
    with open(reader, "rb") as file:
        return file.read() == b"mine"


def check_signal_mask():
    mine = {signal.SIGUSR1, signal.SIGWINCH}
    signal.pthread_sigmask(signal.SIG_SETMASK, mine)
    train()
    time.sleep(0.005)
    return signal.pthread_sigmask(signal.SIG_SETMASK, ()) == mine


def check_waits():
    """In C, since Python itself would hide an EINTR by trying again."""
    libc = ctypes.CDLL(None, use_errno=True)
    poller = libc.epoll_create1(0)
    result = libc.epoll_wait(poller, ctypes.create_string_buffer(16), 1, 50)
    error = ctypes.get_errno()
    os.close(poller)
    return result == 0 or error != errno.EINTR


CHECKS = (check_results, check_finalizers, check_descriptors, check_signal_mask, check_waits)


def keep_checking(check):
    while not must_stop.is_set():
        if not check():
            counts[check.__name__] += 1
        time.sleep(0.005)


def work(orders, results):
    # After a fork, PyTorch makes its thread pool and its autograd engine anew, with no lock. If two
    # threads race to do that, it raises or crashes, with or without liveprof.
    torch.set_num_threads(1)
    train()
    threads = [threading.Thread(target=keep_checking, args=(check,)) for check in CHECKS]
    for thread in threads:
        thread.start()
    os.write(results, b"\n")
    os.read(orders, 1)
    must_stop.set()
    for thread in threads:
        thread.join()
    os.write(results, json.dumps(counts).encode())


def start_worker():
    global worker, pipes
    pipes = (*os.pipe(), *os.pipe())
    if not (worker := os.fork()):
        os.close(pipes[1])  # So that it ends if its parent does.
        work(pipes[0], pipes[3])
        os._exit(0)
    os.close(pipes[3])
    os.read(pipes[2], 1)
    return worker


def stop_worker():
    """Returns its status, and its counts: of runs, and of each check that failed."""
    os.write(pipes[1], b"\n")
    outcome = os.read(pipes[2], 4096)
    for descriptor in pipes[:3]:
        os.close(descriptor)
    return os.waitpid(worker, 0)[1], json.loads(outcome or "null")


EXPECTED = train()
serve(globals())
