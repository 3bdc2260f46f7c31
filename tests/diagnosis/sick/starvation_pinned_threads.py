"""Train an autoencoder; planted: eight torch threads are pinned to a single core."""
# expect: starvation

import os
import sys

import torch
from torch import nn

CURED = "cured" in sys.argv


def main():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # planted
    torch.set_num_threads(1 if CURED else 8)  # planted
    model = nn.Sequential(nn.Linear(512, 1536), nn.GELU(), nn.Linear(1536, 512))
    opt = torch.optim.SGD(model.parameters(), lr=1e-2)
    for step in range(10**12):
        x = torch.randn(384, 512)
        opt.zero_grad()
        nn.functional.mse_loss(model(x), x).backward()
        opt.step()
        if step == 1:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
