"""PyTorch's CUDA wheel on the null runtime. `loop(NAME)` repeats a function in a thread."""

import ctypes
import gc
import os
import threading
import time

import torch
from commands import serve
from torch import nn

MIB, MILLISECOND = 1 << 20, 10**6
runtime = ctypes.CDLL("libcuda.so.1")
cache, junk, looping = [], [], []


def build(device="cuda"):
    global model, optimizer, batch
    model = nn.Sequential(nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1024)).to(device)
    optimizer, batch = torch.optim.Adam(model.parameters()), torch.ones(64, 1024, device=device)
    train()
    return sum(4 * each.numel() for each in model.parameters())


def set_matmul_time(milliseconds):
    ctypes.c_int64.in_dll(runtime, "null_matmul_time").value = int(milliseconds * MILLISECOND)


def launch(name, milliseconds):
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    runtime.null_launch(name.encode(), ctypes.c_int64(milliseconds * MILLISECOND), stream)  # launch


def spin(milliseconds):
    end = time.perf_counter() + milliseconds / 1000
    while time.perf_counter() < end:
        pass


def loop(name):
    def repeat():
        while looping:
            globals()[name]()

    stop()
    looping.append(threading.Thread(target=repeat, daemon=True))
    looping[0].start()


def stop():
    if looping:
        looping.pop().join()


def train():
    optimizer.zero_grad()
    loss = model(batch).sum()
    loss.backward()
    optimizer.step()
    return loss


def train_and_read_the_loss():
    train().item()


def log_slowly():
    train().item()  # item
    spin(40)


class Photos(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        time.sleep(0.06)  # photo
        return index


def load_slowly():
    for _ in torch.utils.data.DataLoader(Photos()):
        train()


def collect_often():
    junk[:] = junk or [[] for _ in range(500_000)]
    train()
    gc.collect()


def poll_loop():
    """Its name says that it waits for work, but it has much."""
    for _ in range(4000):
        batch.relu_()
    spin(100)


def ask_a_teacher():
    train()
    torch.ones(900, 900) @ torch.ones(900, 900)


def reserve_in_a_graph():
    global graph
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        torch.ones(3000 * MIB, dtype=torch.uint8, device="cuda")


def recv_requests():
    spin(300)


def serve_by_polling():
    recv_requests()
    with torch.no_grad():
        model(batch).sum().item()


def serve_by_sleeping():
    time.sleep(0.1)
    with torch.no_grad():
        model(batch).sum().item()


def capture():
    global graph
    with torch.no_grad(), torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        model(batch)


def replay():
    graph.replay()  # replay
    torch.cuda.synchronize()


def communicate(name):
    """For 400 ms, and computes during the first 100 of them."""
    start = torch.cuda.Event()
    launch("delay", 150)
    start.record()
    launch("compute", 100)
    with torch.cuda.stream(torch.cuda.Stream()):
        start.wait()
        launch(name, 400)
    torch.cuda.synchronize()


def fill(mebibytes, count, device="cuda"):
    for _ in range(count):
        cache.append(torch.empty(mebibytes * MIB, dtype=torch.uint8, device=device))  # fill


def fragment(count):
    """Each small tensor comes to lie in a large segment, which then cannot be returned."""
    large = [torch.empty(100 * MIB, dtype=torch.uint8, device="cuda") for _ in range(count)]
    while large:
        large.pop()
        cache.append(torch.empty(60 * MIB, dtype=torch.uint8, device="cuda"))


def ask_for(mebibytes):
    try:
        torch.empty(mebibytes * MIB, dtype=torch.uint8, device="cuda")  # ask
    except torch.OutOfMemoryError:
        return False
    return True


def release():
    cache.clear()
    torch.cuda.empty_cache()


def pin():
    cache.append(torch.empty(8 * MIB, dtype=torch.uint8, pin_memory=True))


def stats():
    return torch.cuda.memory_stats()


def plug_in_an_allocator(library):
    allocator = torch.cuda.memory.CUDAPluggableAllocator(library, "null_allocate", "null_free")
    torch.cuda.memory.change_current_allocator(allocator)


def fork(mebibytes_on_gpu=0):
    if child := os.fork():
        return child
    if mebibytes_on_gpu:
        fill(mebibytes_on_gpu, 1)
    junk.append(os.urandom(40 * MIB))
    while os.getppid() == PID:
        torch.ones(1).add(1)
        time.sleep(0.05)
    os._exit(0)


PID = os.getpid()
torch.set_num_threads(1)
serve(globals())
