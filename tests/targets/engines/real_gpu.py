"""A small model on a real GPU."""

import time

import torch
from commands import serve

model = (
    torch.nn.Sequential(torch.nn.Linear(2048, 2048), torch.nn.GELU()).cuda().requires_grad_(False)
)
batch = torch.ones(2048, 2048, device="cuda")
kept = []


def run(count):
    for _ in range(count):
        model(batch)
    torch.cuda.synchronize()


def replay(count):
    for _ in range(count):
        with torch.profiler.record_function("replay"):
            graph.replay()
    torch.cuda.synchronize()


def profile(work, count):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        globals()[work](count)
    times = [
        event.time_range.elapsed_us()
        for event in profiler.events()
        if event.device_type.name == "CUDA" and not event.name.startswith(("Mem", "replay"))
    ]
    return len(times), 1000 * sum(times)


def keep(elements):
    kept.append(torch.empty(elements, device="cuda"))


def run_out():
    try:
        keep(1 << 40)
    except torch.cuda.OutOfMemoryError:
        return True


def memory_stats():
    return torch.cuda.memory_stats()


def uuid():
    return str(torch.cuda.get_device_properties(0).uuid)


def time_launches():
    one, start = batch[0, :1], time.perf_counter()
    for _ in range(5000):
        one.mul_(1)
    torch.cuda.synchronize()
    return time.perf_counter() - start


run(3)
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    model(batch)
serve(globals())
