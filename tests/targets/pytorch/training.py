"""Trains small models, with or without torch's own profiler watching."""

import collections
import hashlib
import threading

import torch
from commands import serve
from torch import nn

torch.set_num_threads(2)


def new_model(seed):
    generator = torch.Generator().manual_seed(seed)
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(4 * 14 * 14, 10)
    )
    for parameter in model.parameters():
        parameter.data.normal_(std=0.1, generator=generator)
    return model, torch.randn(32, 1, 16, 16, generator=generator), torch.arange(32) % 10


def prepare(count):
    global jobs
    jobs = [new_model(seed) for seed in range(count)]


def train_one(model, images, labels, steps):
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(steps):
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        optimizer.zero_grad()


def train(steps):
    threads = [threading.Thread(target=train_one, args=(*job, steps)) for job in jobs[1:]]
    for thread in threads:
        thread.start()
    train_one(*jobs[0], steps)
    for thread in threads:
        thread.join()


def train_under_profiler(steps, trace=None):
    """Each job in turn, since the profiler sees the memory of only one thread."""
    with torch.profiler.profile(profile_memory=True, record_shapes=bool(trace)) as profiler:
        for job in jobs:
            train_one(*job, steps)
    if trace:
        profiler.export_chrome_trace(trace)
    events = profiler.profiler.kineto_results.events()
    sizes = [event.nbytes() for event in events if event.name() == "[memory]"]
    return {
        "calls": collections.Counter(e.name() for e in events if e.name() != "[memory]"),
        "allocations": sum(size > 0 for size in sizes),
        "allocated_bytes": sum(size for size in sizes if size > 0),
        "frees": sum(size < 0 for size in sizes),
    }


def digest():
    """Of every weight, and of the random generator, which we must not have advanced."""
    tensors = [tensor for model, *_ in jobs for tensor in model.state_dict().values()]
    content = repr([tensor.tolist() for tensor in (*tensors, torch.get_rng_state())])
    return hashlib.sha256(content.encode()).hexdigest()


torch.manual_seed(0)
prepare(1)
serve(globals())
