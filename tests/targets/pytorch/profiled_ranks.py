"""Two ranks train under `torch.profiler`, and rank 1 is slow. Prints the FLOPs of one step."""

import os
import sys
import time

import torch
from torch import distributed, nn
from torch.utils.flop_counter import FlopCounterMode

STEPS = 4


def tokenize():
    time.sleep(0.25)


def train(model, optimizer, is_slow):
    for _ in range(STEPS):
        if is_slow:
            tokenize()
        optimizer.zero_grad()
        model(torch.ones(2, 4, 13, 13)).sum().backward()
        distributed.all_reduce(model[0].weight.grad)
        optimizer.step()


folder = sys.argv[1]
torch.set_num_threads(1)
model = nn.Sequential(
    nn.Conv2d(4, 8, 3, stride=2, padding=1),
    nn.Conv2d(8, 8, 3, dilation=2),
    nn.ConvTranspose2d(8, 4, 2, stride=2),
    nn.Flatten(),
    nn.Linear(144, 10),
)
optimizer = torch.optim.SGD(model.parameters(), lr=0)
with FlopCounterMode(display=False) as counter:
    model(torch.ones(2, 4, 13, 13)).sum().backward()
child = os.fork()
rank = 0 if child else 1
distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
with torch.profiler.profile(with_stack=True, record_shapes=True) as profiler:
    distributed.barrier()
    train(model, optimizer, is_slow=rank == 1)
profiler.export_chrome_trace(f"{folder}/{os.getpid()}.pt.trace.json")
if child:
    os.wait()
    print(counter.get_total_flops(), flush=True)
os._exit(0)
