"""Many threads, brief threads, forks and compiled code."""

import ctypes
import os
import threading

import torch
from commands import serve

torch.set_num_threads(1)
ONE = torch.ones(1)


def start_shim(path):
    assert not ctypes.CDLL(path).liveprof_start()


def run_threads(count, at_once):
    barrier = threading.Barrier(at_once)

    def work():
        torch.neg(ONE)
        barrier.wait()

    for _ in range(count // at_once):
        threads = [threading.Thread(target=work) for _ in range(at_once)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


def hold(thread_count, tensor_count):
    """Each thread runs some ops, and then stays for ever with its share of the tensors."""
    barrier = threading.Barrier(thread_count + 1)

    def work():
        held = [torch.neg(ONE) for _ in range(tensor_count // thread_count)]
        torch.nn.functional.layer_norm(torch.cat(held[:9]), [9]).softmax(0).sum()
        barrier.wait()
        threading.Event().wait()

    for _ in range(thread_count):
        threading.Thread(target=work, daemon=True).start()
    barrier.wait()


class Squares(torch.utils.data.Dataset):
    def __len__(self):
        return 16

    def __getitem__(self, index):
        return torch.tensor(index).square()


def load(epochs):
    loader = torch.utils.data.DataLoader(
        Squares(), 4, num_workers=2, multiprocessing_context="fork"
    )
    return sum(int(batch.sum()) for _ in range(epochs) for batch in loader)


def keep_busy():
    while True:
        torch.abs(ONE)


def fork_beside_ops(count):
    """Each child runs an op, and tells whether it was left any socket of liveprof's."""
    # An op's first call takes the lock of `atexit`. A fork then hangs the child, watched or not.
    torch.abs(ONE)
    threading.Thread(target=keep_busy, daemon=True).start()
    statuses = set()
    for _ in range(count):
        child = os.fork()
        if not child:
            torch.neg(ONE)
            paths = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
            links = [os.readlink(path) for path in paths if os.path.lexists(path)]
            os._exit(any("socket" in link or "liveprof-ctl" in link for link in links))
        statuses.add(os.waitpid(child, 0)[1])
    return sorted(statuses)


compiled = None


def run_compiled(count):
    """Returns the result, and how many times anything has been compiled."""
    global compiled
    compiled = compiled or torch.compile(lambda x: (x @ x).relu(), backend="aot_eager")
    results = [compiled(torch.eye(3)).sum().item() for _ in range(count)]
    return results[-1], torch._dynamo.utils.counters["stats"]["unique_graphs"]


def activate(x):
    return x.sin() + 1


def compile_and_script():
    made = torch.compile(activate, backend="eager", fullgraph=True), torch.jit.script(activate)
    return [function(torch.zeros(1)).item() for function in (activate, *made)]


serve(globals())
