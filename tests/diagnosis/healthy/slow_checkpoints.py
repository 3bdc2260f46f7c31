"""Train, pausing every 50 steps to write a compressed and durable checkpoint."""

import gzip
import os

import torch
from torch import nn

torch.set_num_threads(1)


def save_checkpoint(model, step):
    with open("checkpoint.tmp", "wb") as file:
        with gzip.GzipFile(fileobj=file, mode="wb") as out:
            torch.save({"step": step, "model": model.state_dict()}, out)
        file.flush()
        os.fsync(file.fileno())
    os.replace("checkpoint.tmp", "checkpoint.pt.gz")


def main():
    model = nn.Sequential(*[m for _ in range(6) for m in (nn.Linear(1024, 1024), nn.Tanh())])
    opt = torch.optim.SGD(model.parameters(), lr=1e-2)
    for step in range(10**12):
        x = torch.randn(128, 1024)
        opt.zero_grad()
        nn.functional.mse_loss(model(x), x).backward()
        opt.step()
        if step == 1:
            print("ready", flush=True)
        if step % 50 == 25:
            save_checkpoint(model, step)


if __name__ == "__main__":
    main()
