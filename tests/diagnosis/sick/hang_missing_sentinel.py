"""Train from a prefetch thread; planted: it ends an epoch without sending the end marker."""
# expect: hang

import queue
import sys
import threading

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
BATCHES = 20


def prefetch(data, batches):
    for rows in torch.randperm(len(data)).chunk(BATCHES):
        batches.put(data[rows])  # planted
    if CURED:
        batches.put(None)


def epoch_batches(data):
    batches = queue.Queue(maxsize=4)
    threading.Thread(target=prefetch, args=(data, batches), name="prefetch", daemon=True).start()
    while (batch := batches.get()) is not None:  # planted
        yield batch


def main():
    data = torch.randn(BATCHES * 320, 512)
    model = nn.Sequential(nn.Linear(512, 1536), nn.GELU(), nn.Linear(1536, 512))
    opt = torch.optim.SGD(model.parameters(), lr=1e-2)
    for epoch in range(10**9):
        for step, x in enumerate(epoch_batches(data)):  # planted
            opt.zero_grad()
            nn.functional.mse_loss(model(x), x).backward()
            opt.step()
            if epoch == 0 and step == BATCHES - 1:
                print("ready", flush=True)


if __name__ == "__main__":
    main()
